"""Clearing away a trial that an interrupted comparison left."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.release import StoredRelease
from . import lifecycle, subjects


def discard(machine: Machine, release: StoredRelease) -> None:
    if machine.servers.inspect(release).state not in ("stopped", "missing"):
        lifecycle.stop(machine, release, kill=True)
    subjects.discard(machine, release)
