"""What the standby stages look at and do on the GPU host. on_host.py calls these."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import engine_contract
import pad_model
from on_host import HERE, access, card, committed, installed, live, look, read, run, state_dir

CALLERS_UNIT = "hearth-gpu-suite-callers"
CALLERS_LOG, LARGE_MODEL = HERE / "callers.log", HERE / "smollm2-large"
HEADROOM = 16 * 10**9  # on the card and on the host


def begin_callers():
    """Returns the time, once they have had an answer."""
    CALLERS_LOG.write_text("")
    words = [sys.executable, "-B", str(HERE / "callers.py"), str(state_dir() / "router"), "gpu-suite"]
    run("systemd-run", "--quiet", "--collect", f"--unit={CALLERS_UNIT}", f"-pStandardOutput=file:{CALLERS_LOG}", *words)
    since = time.time()
    while not CALLERS_LOG.read_text():
        assert time.time() < since + 120, f"The callers got no answer: journalctl -u {CALLERS_UNIT}"
        time.sleep(0.1)
    return time.time()


def end_callers():
    """Every request. Those in flight are waited for."""
    subprocess.run(["systemctl", "stop", CALLERS_UNIT], check=False, capture_output=True)
    return [json.loads(line) for line in CALLERS_LOG.read_text().splitlines()] if CALLERS_LOG.exists() else []


def standby(kind):
    """The steps of the newest promotion or rollback, and what it has left running."""
    steps = read(max(state_dir().glob(f"evidence/*-{kind}/record.json")))["steps"]
    seen = {"generation": committed()["number"], "engines": len(look()["engines"]), "steps": steps, "sleeper": None}
    for record in map(read, Path("/run/hearth/standby").glob("*/sleeper.json")):
        sizes = {name: max(record[name].values()) for name in ("awake", "left")}
        seen["sleeper"] = {**sizes, "tags": record["rest"]["tags"], "copy": record["rest"]["copy"]}
    return seen


def sleep_replies():
    return engine_contract.sleep_and_wake(*access(live()))


def make_large(model, size):
    """The suite's model, padded to at least this size; or what the host lacks for that."""
    meminfo = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    memory = int(meminfo["MemAvailable"].split()[0]) * 1024
    for what, has in (("the card has", int(card(model)["memory_mib"]) * 2**20), ("the host has free", memory)):
        if has < size + HEADROOM:
            return {"lacking": f"it needs {(size + HEADROOM) / 1e9:.0f} GB, and {what} {has / 1e9:.0f} GB"}
    made = pad_model.pad(Path(installed(model)["checkpoints"]["model"]["path"]), LARGE_MODEL, size)
    return {"path": str(LARGE_MODEL), "bytes": made}


def remove_large():
    """In a file system that is held in memory, loading the file has filled its holes."""
    shutil.rmtree(LARGE_MODEL, ignore_errors=True)
