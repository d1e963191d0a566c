"""What the suite looks at and does on the GPU host, as root. It uses none of the collection's code.

It reads `[function, arguments]` as base64 JSON on standard input, and prints the function's result as JSON.
"""

import base64
import importlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import engine_contract

HERE = Path(__file__).parent
HUB_UNIT = "hearth-gpu-suite-hub"
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SIZES = re.compile(
    r"(Load weight end|(KV|Mamba) Cache is allocated|max_total_num_tokens=\d|Allocating .* host memory).*"
)
FOLDER = re.compile(r"(?<![\w./])/[\w./-]*?/(site(-packages)?/|(?=[\w.-]+(?![\w./-])))")  # all but a package's own


def run(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def read(path):
    return json.loads(Path(path).read_text())


def state_dir():
    return Path(read("/etc/hearth/host.json")["layout"]["state"])


def committed():
    if not Path("/etc/hearth/host.json").exists() or not (state_dir() / "state.json").exists():
        return {"number": 0, "services": {}}
    state = read(state_dir() / "state.json")
    return next(each for each in state["generations"] if each["number"] == state["committed"])


def releases():
    """Those that are committed, by service."""
    members = committed()["services"]
    return {name: read(state_dir() / "releases" / each["release"] / "release.json") for name, each in members.items()}


def live():
    (release,) = releases().values()
    return release


def access(release):
    """Its address, model and key, as engine_contract takes them."""
    return f"http://127.0.0.1:{release['port']}", release["served_name"], release["key"]


def installed(model):
    """A release of this model that `install` has left, whether or not it still serves."""
    stored = map(read, state_dir().glob("releases/gpu-suite-*/release.json"))
    return next(each for each in stored if model in each["checkpoints"]["model"]["spec"].values())


def show(unit, *names):
    return dict(line.split("=", 1) for line in run("systemctl", "show", "-p", ",".join(names), unit).splitlines())


def journal(unit, since):
    return run("journalctl", "--quiet", "--output=cat", f"--since=@{since:.6f}", f"--unit={unit}").splitlines()


def by_systemd(unit, since):
    """What systemd and the unit's own commands said about how it ended."""
    lines = [line.removeprefix(f"{unit}: ") for line in journal(unit, since)]
    return [line for line in lines if re.match("Deactivated|Failed with|Main process|A process of|The engine", line)]


def post(url, key, body):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with NO_PROXY.open(request, timeout=120) as reply:
        return json.load(reply)


def routed_answer():
    router = state_dir() / "router"
    addresses = read(router / "addresses.json")
    question = {"role": "user", "content": "What is the capital of France? Answer with one word."}
    body = {"model": "gpu-suite", "messages": [question], "temperature": 0, "max_tokens": 1024}
    url = f"http://127.0.0.1:{(addresses['local'] or addresses['public'])[1]}"
    with suppress(OSError):
        return post(url, read(router / "local-key.json")["key"], body)["choices"][0]["message"]["content"]
    return ""


def look():
    generation = committed()
    listed = run("systemctl", "list-units", "--no-legend", "--plain", "--state=active,activating", "sglang-*")
    units = [line.split()[0] for line in listed.splitlines()]
    seen = {"time": time.time(), "generation": generation["number"], "services": list(generation["services"])}
    seen["engines"] = {unit: show(unit, "MainPID")["MainPID"] for unit in units}
    seen["downloading"] = bool(run("systemctl", "list-units", "--no-legend", "--state=active", "hearth-checkpoint-*"))
    if seen["services"] == ["gpu-suite"]:
        seen.update(release=live()["id"], unit=live()["unit"], answer=routed_answer())
    return seen


def card(model):
    release, query = installed(model), "--query-gpu=uuid,name,memory.total,compute_cap,driver_version"
    rows = [row.split(", ") for row in run("nvidia-smi", query, "--format=csv,noheader,nounits").splitlines()]
    (found,) = [row[1:] for row in rows if row[0] == release["gpus"][0]]
    return {**dict(zip(("name", "memory_mib", "capability", "driver"), found)), "sglang": release["engine"]["version"]}


def evidence(kind):
    """The newest public record of a promotion or a rollback."""
    records = [read(path) for path in sorted(state_dir().glob("evidence/*/public/evidence.json"))]
    return [record for record in records if record["kind"] == kind][-1]


def replies():
    """The engine's replies to the requests that the double is held to, without this host's key and paths."""
    release = live()
    found = {name: engine_contract.ask(name, *access(release)) for name in engine_contract.REQUESTS}
    found["host-hit"] = engine_contract.host_hit(*access(release))
    text = json.dumps(found).replace(release["key"], "KEY")
    text = text.replace(release["checkpoints"]["model"]["path"], "/models/smollm2")
    return json.loads(text.replace(str(state_dir()), "/var/lib/hearth"))


def disk_tier():
    """Bytes, once the guard has had time to trim."""
    time.sleep(3)
    return int(run("du", "--summarize", "--bytes", live()["caches"][-1]).split()[0])


def sizes(since):
    """What engines logged about their memory."""
    lines = journal("sglang-*", since)
    fractions = [found[0] for line in lines if (found := re.search(r"mem_fraction_static=[\d.]+(?=, max_run)", line))]
    return [*fractions, *(found[0] for line in lines if (found := SIZES.search(line)))]


def start_log(since):
    """What SGLang itself logged up to its first answer, less the lines that name a folder."""
    lines = takewhile(lambda line: "ready to roll" not in line, journal(live()["unit"], since))
    return [line for line in lines if re.match(r"\[\d{4}-", line) and not re.search(r"/\w+/", line)]


def rehearsal(since):
    """How the newest rehearsal ended, and the end of its engine's log without this host's folders."""
    status = read(max(Path("/run/hearth/jobs").glob("rehearsal-*.status.json"), key=lambda path: path.stat().st_mtime))
    lines = [line for line in journal("sglang-*-rehearsal.service", since) if "server_args=" not in line]
    log = [FOLDER.sub(".../", line) for line in lines[-80:]]
    return {"said": status.get("verdict") or status["error"], "log": log if "error" in status else []}


def _recovery(unit, since):
    while show(unit, "SubState")["SubState"] == "running" and not by_systemd(unit, since):
        assert time.time() < since + 60, "systemd saw no end of the engine."
        time.sleep(0.2)
    while "Paris" not in routed_answer():
        assert time.time() < since + 600, "The alias did not answer again within ten minutes."
        time.sleep(1)
    return {"systemd": by_systemd(unit, since), "seconds_down": round(time.time() - since, 1)}


def engine_pid(unit):
    """The engine is the child of the unit's log filter."""
    (engine,) = run("pgrep", "--parent", show(unit, "MainPID")["MainPID"]).split()
    return int(engine)


def kill():
    unit, since = live()["unit"], time.time()
    os.kill(engine_pid(unit), signal.SIGKILL)
    return _recovery(unit, since)


def starve():
    """Have the kernel kill the engine for want of memory. None if the unit has no memory controller."""
    unit, since = live()["unit"], time.time()
    group = Path("/sys/fs/cgroup" + show(unit, "ControlGroup")["ControlGroup"])
    if not (group / "memory.max").exists():
        return None
    # Lowering the limit returns only when the kernel has made room, so it can be lifted at once.
    for name, limit in (("memory.swap.max", "0"), ("memory.max", "64M"), ("memory.max", "max")):
        with suppress(OSError):
            (group / name).write_text(limit)
    return _recovery(unit, since)


def stop():
    unit, since = live()["unit"], time.time()
    # systemd forgets a stopped unit's status unless another unit refers to it.
    run(
        "systemd-run",
        "--quiet",
        "--collect",
        "--unit=hearth-gpu-suite-hold",
        f"--property=After={unit}",
        "sleep",
        "300",
    )
    run("systemctl", "stop", unit)
    ended = show(unit, "ActiveState", "Result", "ExecMainCode", "ExecMainStatus")
    run("systemctl", "stop", "hearth-gpu-suite-hold")
    return {**ended, "systemd": by_systemd(unit, since)}


def too_long():
    """The status with which the engine refuses a prompt that is longer than its context."""
    return engine_contract.ask("chat-too-long", *access(live()))["status"]


def ending(unit, since):
    """What the engine said of its requests as it was stopped, and how systemd saw it end."""
    waiting = [found[0] for line in journal(unit, since) if (found := re.search(r"Gracefully .*? \d+\.", line))]
    return {"waiting": waiting, "systemd": by_systemd(unit, since)}


def make_fp8():
    release, target = live(), HERE / "smollm2-fp8"
    if not (target / "model.safetensors").exists():
        run(*release["python"], str(HERE / "to_fp8.py"), release["checkpoints"]["model"]["path"], str(target))
    with open(target / "model.safetensors", "rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    return {"path": str(target), "fp8_tensors": sum(each.get("dtype") == "F8_E4M3" for each in header.values())}


def keep_small_files():
    leave_out = shutil.ignore_patterns("*.safetensors*")
    shutil.copytree(live()["checkpoints"]["model"]["path"], HERE / "small", ignore=leave_out, dirs_exist_ok=True)
    return str(HERE / "small")


def open_hub(small_files):
    """Serve `gpu-suite/slow`: these files, and a file in place of weights that takes half an hour to arrive."""
    close_hub()
    folder = HERE / "hub/gpu-suite/slow"
    shutil.copytree(HERE / small_files, folder, ignore=shutil.ignore_patterns("*.safetensors*", ".*"))
    with open(folder / "model.safetensors", "wb") as stream:
        stream.truncate(1_800_000_000)
    since = time.time()
    hub = [sys.executable, str(HERE / "hub.py"), "--root", str(HERE / "hub"), "--rate", "1000000"]
    run("systemd-run", "--quiet", "--collect", f"--unit={HUB_UNIT}", *hub)
    while not (urls := [line for line in journal(HUB_UNIT, since) if line.startswith("http://")]):
        assert time.time() < since + 120, f"The stand-in hub did not start: journalctl -u {HUB_UNIT}"
        time.sleep(0.2)
    return urls[0]


def close_hub():
    run("systemctl", "stop", f"{HUB_UNIT}*", "hearth-checkpoint-*", "hearth-rehearsal-*")
    for folder in (HERE / "hub", state_dir() / "checkpoints/gpu-suite--slow"):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    function, arguments = json.loads(base64.b64decode(sys.stdin.read()))
    others = (vars(importlib.import_module(path.stem)) for path in sorted(HERE.glob("on_host_*.py")))
    found = globals().get(function) or next(each[function] for each in others if function in each)
    print(json.dumps(found(*arguments)))
