"""What each generation was, how fast it ran, and the best speeds that it inherits.

It is kept apart from the releases, which prune removes, and from the state, which a rollback must be able to write on a
full disk. Nothing that serves depends on it: a generation that it lacks is read from the releases that are still here.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ...base.errors import HearthError
from ...base.files import digest, from_record
from ...model.baseline import RATES, Baseline, comparable
from ...model.machine import Machine
from ...model.release import Named, StoredRelease
from ..release import difference
from ..release.store import observed
from .state import Generation, Member, State

MOST_RECORDS = 64  # of speed, over all the models, cards and shapes that a host has had


@dataclass(frozen=True)
class Entry:
    """One service, as it was proven."""

    generation: int  # the first that had it so
    service: str
    release: str
    model: str = ""  # without its commit
    engine: str = ""
    gpus: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)  # their names
    settings: dict[str, str] = field(default_factory=dict)  # empty if its release was gone before it was noted
    resolved: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the engine changed unasked
    speed: dict[str, float] = field(default_factory=dict)
    accepted: str = ""  # the reason why it may be slower than those before it

    def rivals(self, other: Entry) -> bool:
        """Whether the two should be equally fast: one model, on the same cards or, in one service, on their like."""
        alike = self.service == other.service and self.cards == other.cards
        return self.model == other.model and (alike or bool(self.gpus and self.gpus == other.gpus))

    def since(self, other: Entry) -> list[str]:
        """What differs from an earlier one."""
        is_new_release = self.release != other.release
        if not (self.settings and other.settings):
            return [f"release {other.release} -> {self.release}"] if is_new_release else []
        before = {difference.ENGINE: other.engine, **other.settings}
        after = {difference.ENGINE: self.engine, **self.settings}
        found = difference.differences(before, after, other.resolved, self.resolved)
        if is_new_release and not found:
            return [difference.UNSEEN]
        return list(map(str, found))


class Page(NamedTuple):
    """One generation."""

    services: dict[str, Entry]
    best: list[Entry]  # of it and of the generations that it descends from


class Ledger:
    def __init__(self, machine: Machine, state: State, releases: Mapping[str, Named]) -> None:
        self._machine = machine
        self._state = state
        self._releases = releases
        self._path = machine.layout.state / "ledger.json"
        self._pages: dict[str, Page] = {}
        with suppress(HearthError, OSError, KeyError, TypeError, AttributeError):
            self._pages = _read(machine.disk.read_record(self._path) or {"entries": {}, "pages": {}})
        self._stored = {"0@0": Page({}, []), **self._pages}

    def page(self, generation: Generation) -> Page:
        unwritten = []
        at: Generation | None = generation
        while at and _key(at) not in self._pages:
            unwritten.append(at)
            at = self._state.generation(at["parent"])
        page = self._pages[_key(at)] if at else Page({}, [])
        for each in reversed(unwritten):
            page = self._pages[_key(each)] = self._after(page, each)
        return page

    def _entry(self, number: int, name: str, member: Member) -> Entry:
        """A service's entry, from what is known of its release now."""
        release = self._releases.get(member["release"])
        seen = observed(self._machine, member["release"])
        entry = Entry(number, name, member["release"], resolved=seen.get("resolved", {}), notes=seen.get("notes", []))
        if release:
            entry = replace(entry, engine=difference.build_in_words(release), settings=difference.settings(release))
            entry = replace(entry, gpus=sorted(release.gpus), model=release.served_name)
        if isinstance(release, StoredRelease):
            spec = release.checkpoints["model"]["spec"]
            cards = sorted(release.gpu_names.get(uuid) or uuid for uuid in release.gpus)
            entry = replace(entry, model=spec.get("repo") or spec["path"], cards=cards)
        if is_measured(member):
            entry = replace(entry, speed=seen.get("speed", {}), accepted=seen.get("accepted", ""))
        return entry

    def baselines(self, generation: Generation, name: str, member: Member) -> list[Baseline]:
        """What the speed gate holds a service to that is in this generation, or follows it."""
        candidate = self._entry(generation["number"], name, member)
        found = []
        for record in self.page(generation).best:
            if record.rivals(candidate):
                found.append(Baseline(f"generation {record.generation}", record.speed, candidate.since(record)))
        return found

    def save(self, committing: Generation | None = None) -> None:
        """Note the state's generations, and forget any other. A full disk must not stop a commit."""
        pages = {_key(each): self.page(each) for each in self._state.generations}
        if committing:
            pages[_key(committing)] = self._after(self.page(self._state.current), committing)
        if pages != self._stored:
            with suppress(OSError):
                self._machine.disk.write_record(self._path, _written(pages), mode=0o600)

    def _after(self, before: Page, generation: Generation) -> Page:
        services, best = {}, before.best
        for name, member in generation["services"].items():
            entry = self._entry(generation["number"], name, member)
            old = before.services.get(name)
            if old and old == replace(entry, generation=old.generation):
                entry = old
            elif entry.speed:
                best = with_record(best, entry)
            services[name] = entry
        return Page(services, best)


def is_measured(member: Member) -> bool:
    return "speed" in member["gates"] and not member["gates"]["speed"].get("skip")


def with_record(best: list[Entry], new: Entry) -> list[Entry]:
    """The entries that hold a record once `new` has run. An accepted fall ends its rivals' records."""
    entries = [each for each in best if not (new.accepted and each.rivals(new))]
    entries.append(new)
    return [each for each in entries if _holds_a_record(each, entries)][-MOST_RECORDS:]


def _holds_a_record(entry: Entry, among: list[Entry]) -> bool:
    """Whether it is the fastest of its rivals at some rate. Of equals, the first is."""
    for rate in RATES:
        fastest = None
        for other in among:
            is_rival = other.rivals(entry) and comparable(entry.speed, other.speed, rate)
            if is_rival and (fastest is None or other.speed[rate] > fastest.speed[rate]):
                fastest = other
        if fastest is entry:
            return True
    return False


def _key(generation: Generation) -> str:
    """A page's key. A number alone could be that of a promotion which was cut off just before its commit."""
    return f"{generation['number']}@{generation['time']}"


def _written(pages: Mapping[str, Page]) -> dict[str, Any]:
    """The pages as a record. Most entries are on many of them, so each is stored once."""
    entries: dict[str, dict[str, Any]] = {}

    def stored(entry: Entry) -> str:
        record = asdict(entry)
        entries[digest(record)] = record
        return digest(record)

    written = {
        key: {"services": [*map(stored, page.services.values())], "best": [*map(stored, page.best)]}
        for key, page in pages.items()
    }
    return {"entries": entries, "pages": written}


def _read(record: Mapping[str, Any]) -> dict[str, Page]:
    entries = {name: from_record(Entry, each) for name, each in record["entries"].items()}
    pages = {}
    for key, page in record["pages"].items():
        services = {entries[name].service: entries[name] for name in page["services"]}
        pages[key] = Page(services, best=[entries[name] for name in page["best"]])
    return pages
