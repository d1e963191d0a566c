"""The mark that a rollback leaves, by which all other runs learn that they have ended."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TypedDict, cast

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Caller

ENDED_RUNS = 8  # that a mark remembers


class Mark(TypedDict):
    run: str  # the last rollback
    ended: list[str]  # the runs whose changes it, or one shortly before it, took over


def _places(machine: Machine) -> list[Path]:
    """Where the mark is kept. A full disk does not stop the first, and a reboot does not take the second."""
    return [machine.layout.run / "last-rollback.json", machine.layout.state / "last-rollback.json"]


def last_rollback(machine: Machine) -> Mark:
    for path in _places(machine):
        with suppress(HearthError):
            record = machine.disk.read_record(path)
            if record:
                return cast(Mark, record)
    return Mark(run="", ended=[])


def leave_mark(machine: Machine, run: str, ended: str | None) -> None:
    """Note this rollback, and the run whose change it ends."""
    before = last_rollback(machine)
    runs = list(before["ended"])
    if ended and ended not in runs:
        runs.append(ended)
    if run in runs:
        runs.remove(run)
    runs = runs[-ENDED_RUNS:]
    if run == before["run"] and runs == before["ended"]:
        return
    for path in _places(machine):
        with suppress(OSError):
            machine.disk.write_record(path, Mark(run=run, ended=runs))


def require_not_ended(machine: Machine, run: str) -> None:
    """Fail if a rollback has ended the change that this run had open."""
    mark = last_rollback(machine)
    if run in mark["ended"]:
        raise _ended_by_rollback(run, mark)


def require_no_rollback_since(machine: Machine, caller: Caller) -> None:
    """Fail if there has been a rollback since this run, which has no change open yet, first looked."""
    mark = last_rollback(machine)
    if caller.known_rollback is not None and mark["run"] not in ("", caller.known_rollback):
        raise _ended_by_rollback(caller.run, mark)


def _ended_by_rollback(run: str, mark: Mark) -> HearthError:
    return HearthError(
        f"A rollback ({mark['run']}) has taken over this host, and ended this run ({run}). What was downloaded or "
        "built is kept. status.yml shows what serves; if this change is still wanted, run it again."
    )
