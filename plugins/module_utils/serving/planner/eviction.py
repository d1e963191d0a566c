"""Choose what must stop for a release to start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from ...model.plan import WHOLE_CARD, Goal, Situation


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
        for new in self.incoming:
            self._meet(new)
        for alias, old in now.routes.items():
            heir = goal.routes.get(alias)
            if old in now.running and old not in self.staying and heir in self.inherits:
                self.inherits[heir][old] += 1
        self.most_memory = self.memory_of(now.running)  # if nothing were stopped
        for new in self.incoming:
            self.most_memory += now.claims[new].memory + now.asleep.get(new, 0)

    def _meet(self, new: str) -> None:
        claim = self.now.claims[new]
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
        if self.most_memory > self.now.memory:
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
    """The host after some of the starts."""

    def __init__(self, rivalry: Rivalry, started: frozenset[str], stopped: frozenset[str]) -> None:
        self.rivalry = rivalry
        self.claims = claims = rivalry.now.claims
        self.stopped = stopped
        self.waiting = dict.fromkeys(rivalry.outgoing, 0)  # each one's aliases whose heir is not up yet
        self.spare_memory = rivalry.now.memory - rivalry.most_memory + rivalry.memory_of(stopped)  # of the host's
        self.booked: dict[str, float] = {}  # of each shared card, by releases that are wanted
        asleep = rivalry.now.asleep
        for new in rivalry.incoming:
            if new in started:
                self.spare_memory += asleep.get(new, 0)
                continue
            if new not in asleep:
                self.spare_memory += claims[new].memory
            for old, count in rivalry.inherits[new].items():
                self.waiting[old] += count
        for name in rivalry.staying | started:
            for card, share in claims[name].shares.items():
                self.booked[card] = self.booked.get(card, 0) + share
        self.down = sum(self.waiting[old] for old in stopped)
        self._by_memory: list[str] | None = None

    def evictions(self, new: str) -> tuple[list[str], bool]:
        """What must stop for this start, and whether it still lacks host memory then."""
        evict = [old for old in self.rivalry.excluded[new] if old not in self.stopped]
        if self.rivalry.neighbours[new]:
            evict += self._crowding(new)
        asleep, memory = self.rivalry.now.asleep, self.claims[new].memory
        lack = (-asleep[new] if new in asleep else memory) - self.spare_memory
        for old in evict:
            lack -= self.claims[old].memory
        if lack > 0 and memory:
            for old in self._cheapest_memory():
                if old not in evict:
                    evict.append(old)
                    lack -= self.claims[old].memory
                if lack <= 0:
                    break
        return evict, lack > 0

    def _crowding(self, new: str) -> list[str]:
        """Those that must go for a release to have its shares.

        First go those that nobody would miss, then its own predecessor, and a neighbour only if that is not enough.
        """
        claim = self.claims[new]
        ranked = []
        for old in self.rivalry.neighbours[new]:
            if old not in self.stopped:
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
                if old not in self.stopped and self.claims[old].memory:
                    ranked.append((waiting, -self.claims[old].memory, old))
            self._by_memory = [old for _waiting, _memory, old in sorted(ranked)]
        return self._by_memory
