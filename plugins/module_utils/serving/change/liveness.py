"""Telling an engine that is hung from one that is busy."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.release import Release
from .activity import work_done
from .prove import direct_target


def is_hung(machine: Machine, release: Release, seconds: float) -> bool:
    """It keeps a short request waiting this long, and makes no token for anyone in the second half of that time.

    An engine that refuses the request or answers it wrongly is not hung. Never ask this of a sleeper.
    """
    halfway: list[object] = []
    target = direct_target(machine, release)
    answered = machine.engines.answers(target, seconds, lambda: halfway.append(work_done(machine, release)))
    return not answered and bool(halfway) and work_done(machine, release) == halfway[0]
