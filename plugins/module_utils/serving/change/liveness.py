"""Telling an engine that is hung from one that is busy."""

from __future__ import annotations

from enum import Enum, auto

from ...model.machine import Machine
from ...model.release import Release
from .activity import Work, work_done
from .checks import direct_target


class Liveness(Enum):
    ANSWERS = auto()
    BUSY = auto()  # it kept the request waiting, and made tokens for others meanwhile
    HUNG = auto()  # it kept the request waiting, and made no token for anyone
    REFUSES = auto()  # or answers wrongly, at once


def probe(machine: Machine, release: Release, seconds: float) -> Liveness:
    """Send the engine a short request, and wait this long for it. A sleeper would die of that.

    A half-dead engine can take the request in and log it, so only work in the second half of the wait counts.
    """
    at_halfway: list[Work] = []

    def note_work() -> None:
        at_halfway.append(work_done(machine, release))

    if machine.engines.answers(direct_target(machine, release), seconds, note_work):
        return Liveness.ANSWERS
    if not at_halfway:
        return Liveness.REFUSES
    if work_done(machine, release) == at_halfway[0]:
        return Liveness.HUNG
    return Liveness.BUSY


def is_hung(machine: Machine, release: Release, seconds: float) -> bool:
    return probe(machine, release, seconds) is Liveness.HUNG
