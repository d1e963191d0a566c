"""Whether GPUs are really free. A process's memory outlives it by a moment, and by a reboot on a stuck card."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from ...base.commands import CommandTimeout
from ...base.errors import HearthError
from ...model.gpus import Card
from . import occupancy, smi
from .occupancy import CONTEXT_MEMORY, HELD, STUCK

QUERY_TIMEOUT = 20


def until_free(uuids: Sequence[str], timeout: float, ignore: Collection[str] = ()) -> None:
    """Return once no process holds the cards and their memory is back; after `timeout`, say why not.

    `ignore` is preflight_ignore.
    """
    deadline, pause, before = time.monotonic() + timeout, 0.05, None
    patience = min(QUERY_TIMEOUT, max(timeout, 5))
    while True:
        gpus, problems = _look(uuids, ignore, patience)
        problems += [] if STUCK in ignore else _spinning(gpus, patience)
        late = time.monotonic() >= deadline
        # Memory that is left counts as a desktop's only once it has stopped falling.
        used = sum(gpu["memory_used"] for gpu in gpus if gpu["memory_used"] > CONTEXT_MEMORY)
        settled = not used or (before is not None and used >= before)
        if not problems and (settled or late):
            return
        if late:
            raise HearthError(f"After {timeout:g} s: {' '.join(problems)}")
        before, pause = used, pause if problems else 0.5
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(pause * 2, 0.5)


def occupied(uuids: Sequence[str], ignore: Collection[str] = ()) -> list[str]:
    """One message for each card that should be empty and is not, or cannot be shown to be."""
    try:
        return _look(uuids, ignore, QUERY_TIMEOUT)[1]
    except HearthError as error:
        return [str(error)]


def _look(uuids: Sequence[str], ignore: Collection[str], timeout: float) -> tuple[list[Card], list[str]]:
    """The cards, and why they are not free."""
    if not uuids:
        return [], []
    try:
        listing = smi.listing(timeout)
    except CommandTimeout:
        raise HearthError(f"nvidia-smi gave no answer in {timeout:g} s: a GPU is stuck and needs a reboot.") from None
    gpus = {gpu["uuid"]: gpu for gpu in listing.gpus if gpu["uuid"] in uuids}
    said = f" nvidia-smi: {listing.complaint}" if listing.complaint else ""
    problems = []
    for uuid in uuids:
        if uuid not in gpus:
            problems.append(f"The driver no longer sees {uuid}, so the host needs a reboot.{said}")
        elif found := occupancy.obstacle(gpus[uuid], ignore):
            hint = f" {occupancy.override(found.code)}" if found.code in (HELD, STUCK) else ""
            problems.append(found.message + hint)
    return list(gpus.values()), problems


def _spinning(gpus: list[Card], timeout: float) -> list[str]:
    """Without persistence mode, each question wakes the card, and waking can read as full load."""
    busy = [gpu for gpu in gpus if occupancy.spins(gpu)]
    persistent = smi.persistent(timeout) if busy else set()
    return [
        f"{occupancy.label(gpu)} is stuck, {gpu['utilization']} % busy with no process, and needs a reboot. "
        + occupancy.override(STUCK)
        for gpu in busy
        if gpu["uuid"] in persistent
    ]
