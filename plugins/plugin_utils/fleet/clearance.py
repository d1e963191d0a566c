"""Whether a fleet's rollback may go ahead, now that each host has said where it would go. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

from ...module_utils.model.past import Destination, Edition, Editions
from ...module_utils.model.protocol import Wish
from .aim import Offer, Pasts, Refusal, aim, contents, generation_of, made_by, serving


@dataclass
class Clearance:
    wish: Wish  # the operator's
    wishes: Mapping[str, Wish]  # for the hosts that take part
    pasts: Pasts  # of the hosts that have answered
    absent: Collection[str]  # the other hosts of the run
    destinations: Mapping[str, Destination]
    obstacles: Mapping[str, str]  # why a host that was asked cannot go

    def require(self) -> None:
        """Raises Refusal, with the rollbacks that would do no harm."""
        blocked = self._blocked(self.pasts)
        reasons = [f"{host}: {why}" for host, why in blocked.items()]
        if self.absent and self.wish.to is None and not self.wish.change:
            names = ", ".join(self.absent)
            doubt = f"{names} could not be read, and may have a newer change than the others know of."
            reasons.insert(0, f"{doubt}\nIf that is the one to undo, the others need no rollback.")
        free = [host for host in self.pasts if host not in blocked]
        split = next(self._splits(free), None)
        if split:
            reasons.append(f"{split[0]} and {split[1]} serve the same, and would not afterwards.")
        if reasons:
            common = self._common_generation(free) if split else []
            raise Refusal("\n".join(reasons), [*common, *self._offers(free)])

    def moves(self, host: str) -> bool:
        return host in self.destinations and self.destinations[host]["number"] != self.pasts[host]["committed"]

    def _now(self, host: str) -> Editions:
        return serving(self.pasts[host])["services"]

    def _with_the_change(self, host: str) -> Editions:
        """What a host served before it undid the change, if it has. The others have to join it where it is."""
        past, own = self.pasts[host], self.wishes.get(host)
        if own and own.to is None and own.change in past["undone"]:
            return (made_by(past, own.change) or serving(past))["services"]
        return self._now(host)

    def _after(self, host: str) -> Editions:
        if host in self.destinations:
            return self.destinations[host]["after"]
        return self._now(host)

    def _blocked(self, hosts: Collection[str]) -> dict[str, str]:
        """Those that cannot go in a run of these hosts, for their own reasons or for the sake of a model."""
        blocked = {host: why for host, why in self.obstacles.items() if host in hosts}
        while True:
            able = [host for host in hosts if host not in blocked]
            found = {host: why for host in able for why in self._rank_problems(host, able)}
            if not found:
                return blocked
            blocked.update(found)

    def _rank_problems(self, host: str, able: Collection[str]) -> Iterator[str]:
        for service, peer in ranks_concerned(host, self.destinations.get(host)):
            if peer not in able:
                yield f"It shares a model with {peer}, which is not in the run, cannot be reached or cannot go back."
            elif not _one_model(host, self._after(host).get(service), peer, self._after(peer).get(service)):
                yield f"It shares the model {service} with {peer}, which would be left with another release of it."

    def _splits(self, hosts: Collection[str]) -> Iterator[tuple[str, str]]:
        """The pairs of hosts that serve the same now, all of it or one service, and would not afterwards."""
        for one, other in combinations(hosts, 2):
            if not self.moves(one) and not self.moves(other):
                continue
            after = [contents(self._after(host), self.wish.service) for host in (one, other)]
            for served in (self._now, self._with_the_change):
                if _parts([contents(served(host), self.wish.service) for host in (one, other)], after):
                    yield one, other

    def _offers(self, free: list[str]) -> Iterator[Offer]:
        """The same rollback, for each set of hosts that can make it together."""
        groups: list[list[str]] = []
        for host in filter(self.moves, free):
            if any(host in group for group in groups):
                continue
            ranks = self._with_ranks(host)
            group = next((each for each in groups if self._can_go([*each, *ranks])), None)
            if group:
                group += [each for each in ranks if each not in group]
            elif self._can_go(ranks):
                groups.append(ranks)
        for group in groups:
            yield Offer(self._wish_of(group[0]), [host for host in free if host in group], limited=True, checked=True)

    def _with_ranks(self, host: str) -> list[str]:
        hosts = [host]
        for each in hosts:
            peers = {peer for _service, peer in ranks_concerned(each, self.destinations.get(each))}
            hosts += sorted(peers - set(hosts))
        return hosts

    def _wish_of(self, host: str) -> Wish:
        """The operator's wish, with the ids that this host knows."""
        own = self.wishes[host]
        if isinstance(self.wish.to, str):
            run = next(each["run"] for each in self.pasts[host]["generations"] if each["number"] == own.to)
            return replace(own, to=run or own.to)
        return own

    def _can_go(self, hosts: list[str]) -> bool:
        """Whether one command, limited to these hosts, would take each of them where it was to go."""
        pasts = {host: self.pasts[host] for host in hosts}
        try:
            reached = aim(self._wish_of(hosts[0]), pasts).wishes
        except Refusal:
            return False
        all_reached = all(
            host in reached and reached[host].to == self.wishes[host].to for host in hosts if self.moves(host)
        )
        return all_reached and not self._blocked(pasts) and not any(self._splits(pasts))

    def _common_generation(self, free: list[str]) -> list[Offer]:
        """The newest earlier generation that all the hosts concerned have had."""
        hosts = {host for pair in self._splits(free) for host in pair} | set(filter(self.moves, free))
        pasts = {host: self.pasts[host] for host in free if host in hosts}
        first = next(iter(pasts.values()))
        now = contents(serving(first)["services"], self.wish.service)
        for each in reversed(first["generations"]):
            then = contents(each["services"], self.wish.service)
            if each["number"] >= first["committed"] or not then or then == now:
                continue
            if generation_of(each["run"], self.wish.service, pasts).keys() == pasts.keys():
                limited = len(pasts) < len(self.pasts) + len(self.absent)
                return [Offer(Wish(to=each["run"], service=self.wish.service), list(pasts), limited)]
        return []


def _parts(before: list[dict[str, str]], after: list[dict[str, str]]) -> bool:
    shared = {name for name, _content in before[0].items() & before[1].items()}
    if shared and before[0] == before[1]:
        return after[0] != after[1]
    return any(after[0][name] != after[1][name] for name in shared & after[0].keys() & after[1].keys())


def ranks_concerned(host: str, destination: Destination | None) -> Iterator[tuple[str, str]]:
    """Each model across hosts whose rank here would change, with each of its other hosts, now or afterwards."""
    if destination is None:
        return
    before, after = destination["before"], destination["after"]
    for service in sorted({*before, *after}):
        if before.get(service) != after.get(service):
            ranks = {rank for side in (before, after) if service in side for rank in side[service]["ranks"]}
            for peer in sorted(ranks - {host}):
                yield service, peer


def _one_model(host: str, ours: Edition | None, peer: str, theirs: Edition | None) -> bool:
    """Whether two hosts agree on a service: they have ranks of one release, or neither counts on the other."""
    if ours and theirs and peer in ours["ranks"] and host in theirs["ranks"]:
        is_one_release = ours["content"] == theirs["content"] or ours["since"] == theirs["since"]
        return is_one_release and ours["started"] == theirs["started"]
    return not (ours and peer in ours["ranks"]) and not (theirs and host in theirs["ranks"])
