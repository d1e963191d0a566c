"""Choose what must stop for a release to start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from typing import NamedTuple

from ...model.plan import WHOLE_CARD, Goal, Situation


class Move(NamedTuple):
    evict: tuple[str, ...]
    start: str


class Rivalry:
    """Who competes with whom, and for which aliases. It is the same for every order of the starts."""

    def __init__(self, now: Situation, goal: Goal) -> None:
        self.now = now
        self.staying = now.running.intersection(goal.releases)
        self.outgoing = sorted(now.running - self.staying)
        self.incoming = sorted(set(goal.releases) - self.staying)
        # Each of these is by incoming release.
        self.excluded: dict[str, list[str]] = {}  # outgoing ones that cannot run beside it
        self.neighbours: dict[str, list[str]] = {}  # other outgoing ones with a share of its cards
        self.inherits: dict[str, Counter[str]] = {}  # how many aliases it gets from each outgoing one
        self.takes: dict[str, int] = {}  # host memory; a sleeper gives some back
        for new in self.incoming:
            self._meet(new)
        for alias, old in now.routes.items():
            heir = goal.routes.get(alias)
            if old in now.running and old not in self.staying and heir in self.inherits:
                self.inherits[heir][old] += 1

    def _meet(self, new: str) -> None:
        claim = self.now.claims[new]
        self.takes[new] = -self.now.asleep[new] if new in self.now.asleep else claim.memory
        self.excluded[new] = []
        self.neighbours[new] = []
        self.inherits[new] = Counter()
        for old in self.outgoing:
            other = self.now.claims[old]
            if other.excludes(claim):
                self.excluded[new].append(old)
            elif other.shares.keys() & claim.shares.keys():
                self.neighbours[new].append(old)

    def memory_of(self, releases: Collection[str]) -> int:
        return sum(self.now.claims[name].memory for name in releases)

    def groups(self) -> list[list[str]]:
        """The incoming releases, in groups such that no start has a bearing on another group's."""
        most_memory = self.memory_of([*self.now.running, *self.incoming]) + sum(self.now.asleep.values())
        if most_memory > self.now.memory:
            return [self.incoming]
        groups: list[tuple[set[str], list[str]]] = []  # the cards and outgoing releases at stake, and the members
        for new in self.incoming:
            stakes = {*self.now.claims[new].shares, *self.excluded[new], *self.neighbours[new], *self.inherits[new]}
            members = [new]
            for group in list(groups):
                if group[0] & stakes:
                    groups.remove(group)
                    stakes |= group[0]
                    members += group[1]
            groups.append((stakes, members))
        return [members for _stakes, members in groups]


class Midway:
    """The host at one moment between two starts."""

    def __init__(self, rivalry: Rivalry) -> None:
        now = rivalry.now
        self.rivalry = rivalry
        self.claims = now.claims
        self.waiting = dict.fromkeys(rivalry.outgoing, 0)  # of each that still runs, the aliases whose heir is not up
        for inherited in rivalry.inherits.values():
            for old, count in inherited.items():
                self.waiting[old] += count
        self.down = 0  # aliases
        self.booked: dict[str, float] = {}  # of each shared card, by releases that are wanted
        for name in rivalry.staying:
            self._book(name)
        self.spare_memory = now.memory - rivalry.memory_of(now.running)
        for name in now.asleep.keys() & rivalry.incoming:
            self.spare_memory -= now.held_by(name)
        self._by_memory: list[str] | None = None
        self._crowded: dict[object, list[str]] = {}  # answers of `_crowding`, which all later moments share

    def _book(self, name: str) -> None:
        for card, share in self.claims[name].shares.items():
            self.booked[card] = self.booked.get(card, 0) + share

    def after(self, move: Move) -> Midway:
        host = copy(self)
        host.waiting = self.waiting.copy()
        host.booked = self.booked.copy()
        host._by_memory = None
        for old in move.evict:
            host.down += host.waiting.pop(old)
            host.spare_memory += self.claims[old].memory
        for old, count in self.rivalry.inherits[move.start].items():
            if old in host.waiting:
                host.waiting[old] -= count
            else:
                host.down -= count
        host.spare_memory -= self.rivalry.takes[move.start]
        host._book(move.start)
        return host

    def evictions(self, new: str) -> tuple[list[str], bool]:
        """What must stop for this start, and whether it still lacks host memory then."""
        evict = []
        for old in self.rivalry.excluded[new]:
            if old in self.waiting:
                evict.append(old)
        neighbours = self.rivalry.neighbours[new]
        if neighbours:
            question = (new, *map(self.waiting.get, neighbours), *map(self.booked.get, self.claims[new].shares))
            if question not in self._crowded:
                self._crowded[question] = self._crowding(new)
            evict += self._crowded[question]
        lack = self.rivalry.takes[new] - self.spare_memory
        if lack <= 0:
            return evict, False
        lack -= self.rivalry.memory_of(evict)
        if self.claims[new].memory:
            for old in self._cheapest_memory():
                if lack <= 0:
                    break
                if old not in evict:
                    evict.append(old)
                    lack -= self.claims[old].memory
        return evict, lack > 0

    def _crowding(self, new: str) -> list[str]:
        """The neighbours that must go for a release to have its shares.

        First go those that nobody would miss, then its own predecessor, and a neighbour only if that is not enough.
        """
        claim = self.claims[new]
        ranked = []
        for old in self.rivalry.neighbours[new]:
            if old in self.waiting:
                waiting = self.waiting[old]
                ranked.append((waiting > 0, self.claims[old].service != claim.service, waiting, old))
        ranked.sort(reverse=True)
        booked = {card: self.booked.get(card, 0) + share for card, share in claim.shares.items()}
        going = []
        for _missed, _stranger, _waiting, old in ranked:
            shares = self.claims[old].shares
            for card in booked:
                if booked[card] + shares.get(card, 0) > WHOLE_CARD:
                    going.append(old)
                    break
            else:
                for card in booked:
                    booked[card] += shares.get(card, 0)
        return going

    def _cheapest_memory(self) -> Sequence[str]:
        """The outgoing releases that hold host memory: the least missed first, and then the largest."""
        if self._by_memory is None:
            ranked = []
            for old, waiting in self.waiting.items():
                if self.claims[old].memory:
                    ranked.append((waiting, -self.claims[old].memory, old))
            self._by_memory = [old for _waiting, _memory, old in sorted(ranked)]
        return self._by_memory
