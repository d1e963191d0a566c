"""The change in progress, its lease, and the lock that lets one process act at a time.

All of it lives under /run: a full disk cannot block a restore, and a reboot ends any change.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ...base import migration
from ...base.errors import HearthError
from ...base.files import from_record, to_record
from ...base.records import read_dispensable
from ...model.machine import Machine
from ...model.status import Pending
from .model import GUARD, Change, ChangeStep
from .rollback_mark import require_not_ended


def load_change(machine: Machine) -> Change | None:
    record = read_dispensable(machine.disk, machine.layout.run / "change.json")
    if record is None:
        return None
    record = migration.read_change(record)
    steps = [from_record(ChangeStep, {**step, "drop": tuple(step["drop"])}) for step in record["steps"]]
    return from_record(Change, {**record, "steps": steps})


def save_change(machine: Machine, change: Change, seconds: float | None = None) -> None:
    """Store the change, and give its run this long to come back: by default, a lease."""
    change.deadline = machine.clock.monotonic() + (machine.config.lease if seconds is None else seconds)
    write_change(machine, change)


def write_change(machine: Machine, change: Change) -> None:
    """Store it with the deadline that it has."""
    record = {**to_record(change), "steps": [to_record(step) for step in change.steps]}
    record = migration.written_change(record, machine.config.format)
    machine.disk.write_record(machine.layout.run / "change.json", record, mode=0o600)


def clear_change(machine: Machine) -> None:
    machine.disk.remove(machine.layout.run / "change.json")


def own_change(machine: Machine, run: str) -> Change:
    change = load_change(machine)
    if change is None or change.run != run or change.pending or change.seconds_left(machine.clock) < 0:
        require_not_ended(machine, run)
        raise HearthError(
            f"Change {run} lost its lease on this host, which restarted or heard nothing for "
            f"{machine.config.lease:g} s. The host returns to its committed generation by itself. "
            "Run the playbook again."
        )
    return change


def pending_change(machine: Machine) -> Change | None:
    change = load_change(machine)
    if change and change.pending and change.seconds_left(machine.clock) > 0:
        return change
    return None


def open_promotion_run(machine: Machine) -> str:
    """The id of the promotion that is in progress, waits for approval or is being taken back. Empty for none."""
    change = load_change(machine)
    return change.attempt["run"] if change and change.attempt["kind"] == "promotion" else ""


def pending_notice(machine: Machine, change: Change) -> Pending:
    expires = time.gmtime(machine.clock.time() + change.seconds_left(machine.clock))
    when = time.strftime("%Y-%m-%d %H:%M:%S UTC", expires)
    return Pending(run=change.run, generation=change.target["number"], expires=when)


class Busy(HearthError):
    """Another process is acting on this host."""


def busy(change: Change | None) -> Busy:
    if change is None:
        return Busy("Another run is working on this host. Wait for it to end, then run again.")
    step = change.steps[min(change.done, len(change.steps) - 1)].title if change.steps else "finishing"
    return Busy(
        f"Another change is in progress on this host: {change.kind} {change.run}, now at '{step}'. "
        "Wait for it to end, then run again. If its controller is gone, the host takes it back by itself. "
        "rollback.yml ends it at once."
    )


@contextmanager
def host_lock(machine: Machine, patience: float, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold the host's lock. A lease cannot lapse meanwhile, since the guard needs the lock to act on it.

    A rollback kills the holder. So what is done under it must be safe to interrupt: never a package transaction.
    """
    give_up = machine.clock.monotonic() + patience
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(machine.disk.lock(machine.layout.run / "lock"))
                break
            except BlockingIOError:
                if machine.clock.monotonic() >= give_up:
                    raise busy(load_change(machine)) from None
                meanwhile()
                machine.clock.sleep(0.05)
        yield


@contextmanager
def continuing(machine: Machine, run: str) -> Iterator[Change]:
    """Hold the lock, and give the run's own change."""
    with host_lock(machine, patience=30, meanwhile=lambda: own_change(machine, run)):
        yield own_change(machine, run)


def lock_holders(machine: Machine) -> list[int]:
    return machine.lock_holders(machine.layout.run / "lock")


@contextmanager
def seize(machine: Machine, before_force: Callable[[], None]) -> Iterator[Change | None]:
    """Hold the lock, whoever had it, and give the change that is being replaced. `before_force` may still refuse."""
    with ExitStack() as stack:
        try:
            stack.enter_context(host_lock(machine, patience=0.2))
        except Busy:
            before_force()
            stack.enter_context(host_lock(machine, patience=30, meanwhile=lambda: machine.kill(lock_holders(machine))))
        yield load_change(machine)


@contextmanager
def take_over(machine: Machine, run: str) -> Iterator[Change | None]:
    """Hold the lock, and give the change that is being replaced: a pending one, a dead run's, or the guard's.

    A live run is never disturbed. It is told from a dead one by whether it renews its lease.
    """
    first = load_change(machine)
    while True:
        change = load_change(machine)
        if change and change.run == GUARD:
            machine.interrupt_guard()  # a person comes first: it may be waiting on an engine that never comes up
        with host_lock(machine, patience=3):
            change = load_change(machine)
            if not change or change.pending or change.run in (GUARD, run) or change.seconds_left(machine.clock) < 1.5:
                yield change
                return
            if first is None or change.deadline != first.deadline:
                raise busy(change)
        machine.clock.sleep(0.5)
