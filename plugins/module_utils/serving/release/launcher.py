"""What the unit of a release with a share runs: it waits for its turn, reads the cards, and becomes the engine.

SGLang takes the difference between two readings of a card for the size of its weights, so no other engine may load
meanwhile. A turn is a flock for each card. It is taken here, so that systemd's restarts take turns too, and it is
held by a second process that ends when the engine has loaded, or with the unit.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Sequence
from pathlib import Path

from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.progress import human_bytes
from ...base.system.memory import host_memory
from ...model.gpus import Card
from ...provision.gpu import smi
from ...provision.gpu.wait import QUERY_TIMEOUT
from ...sglang.share import Share

WORD = "share"  # of agent/main.py
SHARE_VARIABLE = "HEARTH_GPU_SHARE"
PAUSE, REPORT_EVERY = 0.25, 2  # seconds. A start that logs nothing counts as stuck.


def turn_path(layout: Layout, uuid: str) -> Path:
    return layout.state / "turns" / uuid


def words(layout: Layout, share: Share, port: int, uuids: Sequence[str]) -> list[str]:
    """What comes before the engine's command. Stored units hold these, so `main` must always understand them."""
    turns = [str(turn_path(layout, uuid)) for uuid in uuids]
    return [WORD, str(share.fraction), "replicas" if share.replicas else "ranks", str(port), *turns, "--"]


def main(given: Sequence[str]) -> None:
    """Wait for the turn, work out the share's size, and become the engine. It returns only by raising."""
    end = given.index("--")
    fraction, kind, port, *names = given[:end]
    engine = given[end + 1 :]
    share = Share(float(os.environ[SHARE_VARIABLE]), float(fraction), kind == "replicas")
    turns = sorted(map(Path, names))
    for turn in turns:
        _take(turn)
    sizing = share.size(_settled([turn.name for turn in turns]))
    if not sizing.granted:
        raise HearthError(f"No memory is left for a gpu_share of {share.of_card:g}. See nvidia-smi for what holds it.")
    size = f"{human_bytes(sizing.granted)} for weights and pools, which is now {' '.join(sizing.words)}"
    print(f"A gpu_share of {share.of_card:g}: {size}.", flush=True)
    if sizing.granted < sizing.wanted:
        print(f"WARNING: It should be {human_bytes(sizing.wanted)}, but others are over their shares.", flush=True)
    _leave_a_holder(int(port))
    os.execv(engine[0], [*engine, *sizing.words])


def _take(turn: Path) -> None:
    """Wait for a card's lock. Its descriptor is never closed, and does not outlive an exec."""
    descriptor = os.open(turn, os.O_RDONLY)
    began = time.monotonic()
    told = 0.0
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            now = time.monotonic()
            if now >= told + REPORT_EVERY:
                print(f"Waiting for another engine to load on {turn.name}: {now - began:.0f} s.", flush=True)
                told = now
            time.sleep(PAUSE)


def _settled(uuids: Sequence[str]) -> list[Card]:
    """The cards, once their use has stopped falling. A process's memory outlives it by a moment."""
    cards = _read(uuids)
    while True:
        time.sleep(2 * PAUSE)
        before, cards = cards, _read(uuids)
        if all(new["memory_used"] >= old["memory_used"] for old, new in zip(before, cards)):
            return cards


def _read(uuids: Sequence[str]) -> list[Card]:
    listing = smi.listing(QUERY_TIMEOUT, holders=False)
    found = {gpu["uuid"]: gpu for gpu in listing.gpus}
    for uuid in uuids:
        card = found.get(uuid)
        if card and card.get("unified"):  # SGLang then reads the host's memory too
            memory = host_memory()
            card["memory_total"] = memory.total
            card["memory_used"] = memory.total - memory.available
        if not card or not card["memory_total"]:
            raise HearthError(f"nvidia-smi does not give the memory of {uuid}. {listing.complaint or ''}".strip())
    return [found[uuid] for uuid in uuids]


def _leave_a_holder(port: int) -> None:
    """Fork a process that holds the turn. It is no child of the engine, which may take a child's end for a crash."""
    engine_pid = os.getpid()
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        return
    try:
        if os.fork() == 0:
            _until_loaded(engine_pid, port)
    finally:
        os._exit(0)


def _until_loaded(engine_pid: int, port: int) -> None:
    from ...sglang.control import Control

    engine = Control(f"http://127.0.0.1:{port}")
    while os.path.exists(f"/proc/{engine_pid}") and engine.is_loading():
        time.sleep(PAUSE)
