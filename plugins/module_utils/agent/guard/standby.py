"""Ending a standby when its time is up, its engine has died, or the host runs short of memory."""

from __future__ import annotations

from contextlib import suppress

from ...base.errors import HearthError
from ...model.machine import Machine
from ...serving.actions import lifecycle
from ...serving.change.lease import Busy, host_lock, load_change
from ...serving.release import sleepers
from ...serving.release.store import load_releases

SCARCE = 0.03  # of the host's memory, still available


def tick(machine: Machine) -> None:
    """End a standby that is due. Only one ends at a time, so that its memory counts before a second goes."""
    if _due(machine):
        with suppress(Busy), host_lock(machine, patience=0):
            for name, why in list(_due(machine).items())[:1]:
                machine.log(f"standby_ended: {name} {why}.")
                try:
                    lifecycle.stop(machine, load_releases(machine)[name])
                except HearthError as error:
                    machine.log(f"It did not stop: {error}")
                    machine.clock.sleep(1)


def _due(machine: Machine) -> dict[str, str]:
    found = sleepers.load(machine)
    change = load_change(machine) if found else None
    if not found or (change and not change.pending):
        return {}
    memory, due = machine.memory(), {}
    for name, sleeper in sorted(found.items(), key=lambda each: -each[1].rest["copy"]):
        if not machine.servers.alive(sleeper.pids):
            due[name] = "has died"
        elif machine.clock.monotonic() > sleeper.until:
            due[name] = "has been on standby for as long as sglang_service_standby_seconds allows"
        elif memory.available < SCARCE * memory.total:
            due[name] = "holds memory that the host needs"
    return due
