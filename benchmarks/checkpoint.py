"""Download and full verification, each beside the tool that a person would use instead.

Each side is a fresh process on the same files, from the hub double on loopback. The sides take turns, and the best of
up to three counts. Ansible's own start is on neither side.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api

ROOT = Path(__file__).resolve().parents[1]
REPO = "bench/model"
SHARD_BYTES = 256_000_000
ROUNDS = 3
ENSURE = f"""
import pathlib, re, sys
from {api.__name__} import ensure
repo, store, endpoint, verify = sys.argv[1:]
result = ensure(dict(repo=repo), pathlib.Path(store), dict(endpoint=endpoint, verify=verify))
assert result["changed"] == (verify == "quick")
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def _timed(argv: Sequence[Any], env: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in argv], env=env, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise RuntimeError(f"{argv[0]} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def _rounds(seconds: float) -> Iterator[int]:
    """Fewer rounds on a slow machine: none starts after this long."""
    deadline = time.monotonic() + seconds
    return takewhile(lambda _round: time.monotonic() < deadline, range(ROUNDS))


def _clear(*folders: Path) -> None:
    """Remove a download, so that its unwritten pages do not slow the other side."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def _rows(work: Path, url: str, cores: int) -> list[dict[str, Any]]:
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT / "collections"),
        "HF_ENDPOINT": url,
        "HF_HOME": str(work / "hf/home"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    }
    ours = [sys.executable, "-c", ENSURE, REPO, work / "store", url]
    theirs = [Path(sys.executable).with_name("hf"), "download", REPO, "--local-dir", work / "hf/model"]
    hf, download, openssl, verify, peak = [], [], [], [], 0.0
    for _round in _rounds(seconds=25):
        _clear(work / "store")
        hf.append(_timed(theirs, env)[0])
        _clear(work / "hf")
        download.append(_timed([*ours, "quick"], env)[0])
    shards = sorted((work / "store").rglob("*.safetensors"))
    for _round in _rounds(seconds=15):
        openssl.append(_timed(["openssl", "dgst", "-sha256", *shards], env)[0])
        seconds, kibibytes = _timed([*ours, "full"], env)
        verify.append(seconds)
        peak = max(peak, int(kibibytes) * 1024 / 1e6)
    size = f"{len(shards) * SHARD_BYTES / 1e9:.1f} GB in {len(shards)} shards"
    slower, faster = min(download) / min(hf), min(openssl) / min(verify)
    return [
        {
            "name": "download with verification / hf download",
            "value": round(slower, 2),
            "target": "<= 1.15",
            "ok": slower <= 1.15,
            "detail": f"{min(download):.2f} s against {min(hf):.2f} s; {size} over loopback",
        },
        {
            "name": "full verification, times as fast as openssl on one core",
            "value": round(faster, 2),
            "target": f">= {0.8 * cores:.1f}",
            "ok": faster >= 0.8 * cores,
            "detail": f"{min(verify):.2f} s against {min(openssl):.2f} s; {size}, {cores} cores, page cache warm",
        },
        {
            "name": "full verification, peak memory in MB",
            "value": round(peak),
            "target": "< 200",
            "ok": peak < 200,
            "detail": f"resident; {size}",
        },
    ]


def measure() -> list[dict[str, Any]]:
    from tests.doubles.hub import make_model

    cores = len(os.sched_getaffinity(0))
    shards = cores * -(-10 // cores)
    with tempfile.TemporaryDirectory(prefix="hearth-bench-", dir="/var/tmp") as folder:
        work = Path(folder)
        make_model(work / "hub" / REPO, shards * SHARD_BYTES, shards)
        command = [sys.executable, str(ROOT / "tests/doubles/hub.py"), "--root", str(work / "hub")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as hub:
            try:
                assert hub.stdout
                return _rows(work, hub.stdout.readline().strip(), cores)
            finally:
                hub.terminate()
