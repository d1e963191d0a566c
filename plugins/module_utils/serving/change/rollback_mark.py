"""A rollback outranks every other run. It leaves a mark, by which those runs learn that they have ended."""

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
    """A full disk does not stop the first, and a reboot does not take the second."""
    return [machine.layout.run / "last-rollback.json", machine.layout.state / "last-rollback.json"]


def last_rollback(machine: Machine) -> Mark:
    for path in _places(machine):
        with suppress(HearthError):
            if record := machine.disk.read_record(path):
                return cast(Mark, record)
    return Mark(run="", ended=[])


def leave_mark(machine: Machine, run: str, ended: str | None) -> None:
    before = last_rollback(machine)
    runs = [each for each in dict.fromkeys([*before["ended"], ended]) if each and each != run][-ENDED_RUNS:]
    for path in _places(machine) if (run, runs) != (before["run"], before["ended"]) else ():
        with suppress(OSError):
            machine.disk.write_record(path, Mark(run=run, ended=runs))


def require_not_ended(machine: Machine, run: str) -> None:
    """For a run that had a change open."""
    mark = last_rollback(machine)
    if run in mark["ended"]:
        raise _outranked(run, mark)


def require_no_rollback_since(machine: Machine, caller: Caller) -> None:
    """For a run that has none open yet."""
    mark = last_rollback(machine)
    if caller.known_rollback is not None and mark["run"] not in ("", caller.known_rollback):
        raise _outranked(caller.run, mark)


def _outranked(run: str, mark: Mark) -> HearthError:
    return HearthError(
        f"A rollback ({mark['run']}) has taken over this host, and ended this run ({run}). What was downloaded or "
        "built is kept. status.yml shows what serves; if this change is still wanted, run it again."
    )
