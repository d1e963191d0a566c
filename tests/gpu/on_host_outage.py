"""What the outage stages do on the GPU host. on_host.py calls these."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from on_host import HERE, engine_pid, live, read, run
from on_host_adapters import through_router

HOLLOW, COMMAND = HERE / "hollow", HERE / "command.json"
READY = "ready to roll"


def make_hollow(small_files, size):
    """A model whose weights are a hole of this size, which takes no room and which dummy weights never read."""
    shutil.copytree(small_files, HOLLOW, ignore=shutil.ignore_patterns("*.safetensors*", ".*"), dirs_exist_ok=True)
    header = json.dumps({"hole": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(HOLLOW / "model.safetensors", "wb") as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        stream.truncate(stream.tell() + size)
    return str(HOLLOW)


def remove_hollow():
    shutil.rmtree(HOLLOW)


def _sample(alias, gpu):
    """One reply's speed and the card's memory in use, or None once callers are refused."""
    body, began = {"model": alias, "messages": [{"role": "user", "content": "Hello."}]}, time.monotonic()
    status, reply = through_router("/v1/chat/completions", {**body, "max_tokens": 256, "ignore_eos": True})
    if status != 200:
        return None
    speed = reply["usage"]["completion_tokens"] / (time.monotonic() - began)
    used = run("nvidia-smi", f"--id={gpu}", "--query-gpu=memory.used", "--format=csv,noheader,nounits")
    return {"tok_s": round(speed, 1), "mib": int(used)}


def samples_alone(alias):
    gpu = live()["gpus"][0]
    return [_sample(alias, gpu) for _ in range(6)][1:]


def samples_beside_the_compiler(alias):
    """Those that began and ended while ninja ran, up to the outage."""
    release, samples, was_compiling = live(), [], False
    give_up = time.monotonic() + 1800
    while time.monotonic() < give_up and (sample := _sample(alias, release["gpus"][0])):
        is_compiling = subprocess.run(["pgrep", "--exact", "ninja"], capture_output=True, check=False).returncode == 0
        if was_compiling and is_compiling:
            samples.append(sample)
        elif was_compiling:
            break
        was_compiling = is_compiling
    return samples


def keep_command():
    """Note how the live engine would run without the shield. Returns the time at which it became ready."""
    release = live()
    engine = engine_pid(release["unit"])
    python, _shield, *words = Path(f"/proc/{engine}/cmdline").read_text().split("\0")[:-1]
    COMMAND.touch(0o600)
    COMMAND.write_text(
        json.dumps({"words": [python, *words], "env": release["process_env"], "cache": release["caches"][0]})
    )
    log = run("journalctl", "--quiet", "--all", "--output=short-unix", f"--unit={release['unit']}")
    return float(re.findall(rf"^(\S+) .*{READY}", log, re.M)[-1])


def own_cold_start():
    """Seconds until that command is ready."""
    kept = read(COMMAND)
    with tempfile.TemporaryDirectory(dir=HERE) as cache:
        env = {name: value.replace(kept["cache"], cache) for name, value in kept["env"].items()}
        began, output = time.monotonic(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(kept["words"], env=env, start_new_session=True, errors="replace", **output) as engine:
            try:
                assert any(READY in line for line in engine.stdout), "SGLang did not start by itself."
                return round(time.monotonic() - began, 1)
            finally:
                os.killpg(engine.pid, signal.SIGKILL)
