"""How long ago a promotion was interrupted. The wall clock may step, so this is counted in the host's running time."""

from __future__ import annotations

from contextlib import suppress

from ...base.records import read_dispensable
from ...model.machine import Machine
from ..generation.history import AFTERMATH
from ..generation.state import State, load_state, save_state
from .lease import Busy, host_lock


def note_interruption(machine: Machine, run: str | None = None) -> None:
    """Note when the unfinished promotion ended, if there is one. With `run`, only if it is that one."""
    state = load_state(machine)
    if state.unfinished and not state.unfinished["ended"] and run in (None, state.unfinished["run"]):
        record = {"run": state.unfinished["run"], "monotonic": machine.clock.monotonic()}
        machine.disk.write_record(machine.layout.run / "interrupted.json", record)
        state.unfinished["ended"] = machine.clock.time()
        with suppress(OSError):
            save_state(machine, state, use_reserve=True)


def since_interruption(machine: Machine, state: State) -> float:
    """The seconds since a promotion was interrupted.

    After a boot it is the least that it can be, because no clock tells how long the host was off.
    """
    unfinished, clock = state.unfinished, machine.clock
    if not unfinished or not unfinished["ended"]:
        return 0
    record = read_dispensable(machine.disk, machine.layout.run / "interrupted.json")
    if record and record["run"] == unfinished["run"]:
        return clock.monotonic() - float(record["monotonic"])
    return min(clock.monotonic(), abs(clock.time() - unfinished["ended"]))


def forget_when_over(machine: Machine) -> None:
    """The guard ends the aftermath, or each boot would begin it anew."""
    if since_interruption(machine, load_state(machine)) < AFTERMATH:
        return
    with suppress(Busy, OSError), host_lock(machine, patience=0):
        state = load_state(machine)
        if since_interruption(machine, state) >= AFTERMATH:
            state.unfinished = None
            save_state(machine, state)
