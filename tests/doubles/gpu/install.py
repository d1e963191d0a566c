"""Puts stand-in GPUs in a test host's file tree, and breaks them on request.

    uuids = install(root, 2)
    switch(root, stuck=[0])      # memory in use and 100 % busy, with no process
    switch(root, order=[1, 0])   # renumbered; leave a card out and it is gone
    switch(root, hung=True)      # nvidia-smi never answers

Outside a test host, `environment(root)` makes a process find them.
"""

from __future__ import annotations

import marshal
import os
import shutil
import struct
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
STATE = "etc/fake-gpu/state.bin"

COLUMNS = ("name", "mib", "capability", "kilohertz", "bits", "link")
MODELS = {
    "rtx-pro-6000": ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 97887, "12.0", 14001000, 512, "PHB"),
    "h100": ("NVIDIA H100 80GB HBM3", 81559, "9.0", 2619000, 5120, "NV18"),
    "h200": ("NVIDIA H200", 143771, "9.0", 3201000, 6016, "NV18"),
    "t4": ("Tesla T4", 15360, "7.5", 5001000, 256, "PHB"),
}

# Cards are named by the index that they had when installed.
SWITCHES: dict[str, Any] = {
    "stuck": [],
    "mig": [],
    "hung": False,
    "failure": None,  # [status, text] of every nvidia-smi call
    "driver": "580.178.04",
    "init_status": 0,  # of cuInit; -1 hangs
    "allocation_status": 0,
}


def install(root: Path, gpus: int, model: str = "rtx-pro-6000") -> list[str]:
    """Returns the cards' UUIDs, which differ from tree to tree so that tests do not see each other's processes."""
    for folder in ("usr/bin", "usr/lib", "etc/fake-gpu"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(HERE / "nvidia_smi.py", root / "usr/bin/nvidia-smi")
    (root / "usr/bin/nvidia-smi").chmod(0o755)
    (root / "usr/lib/libcuda.so.1").write_bytes(_libcuda())
    cards = [
        {"number": number, "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'{root}/{number}')}"}
        | dict(zip(COLUMNS, MODELS[model]))
        for number in range(gpus)
    ]
    _store(root, {**SWITCHES, "cards": cards, "order": list(range(gpus))})
    return uuids(root)


def uuids(root: Path) -> list[str]:
    return [card["uuid"] for card in marshal.loads((root / STATE).read_bytes())["cards"]]


def switch(root: Path, **switches: Any) -> None:
    """Set `order` or any of SWITCHES. The others keep their values."""
    unknown = set(switches) - {"order", *SWITCHES}
    if unknown:
        raise TypeError(f"No such switch: {sorted(unknown)}")
    _store(root, {**marshal.loads((root / STATE).read_bytes()), **switches})


def environment(root: Path) -> dict[str, str]:
    return {"PATH": f"{root}/usr/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{root}/usr/lib"}


def _store(root: Path, state: dict[str, Any]) -> None:
    cards = [state["cards"][number] for number in state["order"]]
    packed = struct.pack("3i", state["init_status"], state["allocation_status"], len(cards))
    for card in cards:
        packed += struct.pack("16s2i", uuid.UUID(card["uuid"][4:]).bytes, card["kilohertz"], card["bits"])
    for name, content in ((STATE, marshal.dumps(state, 4)), ("etc/fake-gpu/libcuda.bin", packed)):
        (root / f"{name}.new").write_bytes(content)
        (root / f"{name}.new").replace(root / name)


@cache
def _libcuda() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{folder}/libcuda.so.1", HERE / "libcuda.c"], check=True)
        return Path(folder, "libcuda.so.1").read_bytes()
