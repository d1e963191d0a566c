"""The host's durable record: its generations, and which one is committed."""

from __future__ import annotations

import errno
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

from ...base import migration
from ...base.files import from_record, to_record
from ...base.records import Twice
from ...model.machine import Machine
from ...model.past import Author, Begun

RESERVE_BYTES = 2**20
Origin = Literal["promotion", "adoption", "rollback"]


class Member(TypedDict):
    """One service in a generation."""

    release: str
    aliases: list[str]
    gates: dict[str, dict[str, Any]]
    resolved: dict[str, Any]
    state: str  # started or stopped


class _Signed(TypedDict, total=False):
    made_by: Author  # missing if no controller has said


class Generation(_Signed):
    number: int
    parent: int | None  # the one that it replaced
    run: str  # the change that made it, the same on every host
    kind: Origin
    time: float
    services: dict[str, Member]
    pins: dict[str, str]  # what its branches and tags were resolved to, and what the collection supplied


class Unfinished(TypedDict):
    """A promotion that has neither committed, nor failed and been taken back by its own run."""

    run: str
    services: list[str]  # that it would have changed
    ended: float | None  # when the host found it interrupted


def _nothing() -> list[Generation]:
    return [{"number": 0, "parent": None, "run": "", "kind": "promotion", "time": 0, "services": {}, "pins": {}}]


@dataclass
class State:
    committed: int = 0
    generations: list[Generation] = field(default_factory=_nothing)
    gpu_pins: dict[str, str] = field(default_factory=dict)  # index -> UUID
    begun: list[Begun] = field(default_factory=list)  # oldest first. Read it through history.begun.
    last_run: str = ""  # the newest of them, in a state that was stored without that list
    rolled_back_from: int | None = None  # until the next promotion commits
    rolled_back_services: list[str] = field(default_factory=list)  # likewise, those that have gone back
    rejected: list[str] = field(default_factory=list)  # fingerprints of what rollbacks took away
    unfinished: Unfinished | None = None
    texts: dict[str, str] = field(default_factory=dict)  # what the collection supplied, by the digest in a pin

    def generation(self, number: int | None) -> Generation | None:
        return next((each for each in self.generations if each["number"] == number), None)

    @property
    def current(self) -> Generation:
        return next(each for each in self.generations if each["number"] == self.committed)

    def has_held(self, release_id: str) -> bool:
        """Whether any generation that is remembered has this release."""
        return any(release_id in releases_of(each) for each in self.generations)

    def draft(
        self, services: dict[str, Member], run: str, kind: Origin, pins: dict[str, str], now: float
    ) -> Generation:
        """The generation that serves these services: the committed one if it already does, or else a new one."""
        if services == self.current["services"]:
            return {**self.current, "pins": pins}
        number = max(each["number"] for each in self.generations) + 1
        return Generation(
            number=number, parent=self.committed, run=run, kind=kind, time=now, services=services, pins=pins
        )

    def signed(self, generation: Generation, made_by: Author | None) -> Generation:
        """The generation with its author, if it is a new one."""
        if made_by is None or self.generation(generation["number"]):
            return generation
        return {**generation, "made_by": made_by}

    def commit(self, generation: Generation) -> None:
        others = [each for each in self.generations if each["number"] != generation["number"]]
        self.generations = sorted([*others, generation], key=lambda each: each["number"])
        self.committed = generation["number"]


def started(generation: Generation) -> dict[str, Member]:
    return {name: member for name, member in generation["services"].items() if member["state"] == "started"}


def releases_of(generation: Generation) -> list[str]:
    return [member["release"] for member in generation["services"].values()]


def routes_of(generation: Generation) -> dict[str, str | None]:
    """The release behind each alias, or None for those of a parked service."""
    routes: dict[str, str | None] = {}
    for member in generation["services"].values():
        owner = member["release"] if member["state"] == "started" else None
        routes.update(dict.fromkeys(member["aliases"], owner))
    return routes


def _parse(record: dict[str, Any]) -> State:
    if record["committed"] not in [each["number"] for each in record["generations"]]:
        raise ValueError("the committed generation is missing")
    return from_record(State, migration.read_state(record))


def state_record(machine: Machine) -> Twice[State]:
    return Twice(machine.disk, machine.layout.state / "state.json", machine.layout.copies / "state.copy", _parse)


def load_state(machine: Machine) -> State:
    return state_record(machine).read() or State()


def save_state(machine: Machine, state: State, use_reserve: bool = False) -> None:
    record = migration.written_state(to_record(state), machine.config.format)
    write_with_reserve(machine, lambda: state_record(machine).write(record), use_reserve)


def write_with_reserve(machine: Machine, write: Callable[[], object], use_reserve: bool = True) -> None:
    """Write, if need be after giving up the reserve file, so that a rollback works on a full disk."""
    disk, reserve = machine.disk, machine.layout.state / "reserve"
    try:
        write()
    except OSError as error:
        if not (use_reserve and error.errno in (errno.ENOSPC, errno.EDQUOT)) or disk.modified(reserve) is None:
            raise
        disk.remove(reserve)
        try:
            write()
        except OSError:
            _keep_reserve(machine, reserve)
            raise
    _keep_reserve(machine, reserve)


def _keep_reserve(machine: Machine, reserve: Path) -> None:
    """Grow the reserve with the state. On a full disk it takes back what it can, for the next rollback."""
    disk = machine.disk
    state_size = len(disk.read(reserve.with_name("state.json")) or b"")
    present = len(disk.read(reserve) or b"")
    wanted = RESERVE_BYTES * (1 + 3 * state_size // RESERVE_BYTES)
    for sixteenths in range(16, 0, -1):
        size = wanted * sixteenths // 16
        with suppress(OSError):
            if size > present:
                disk.write(reserve, bytes(size), 0o600)
            return
