"""Choose the order in which releases start, and what must stop for each."""

from __future__ import annotations

from typing import NamedTuple

from ...model.plan import Goal, Situation

BEAM = 256  # orders kept per round; every order is weighed for up to ten starts


class Move(NamedTuple):
    evict: tuple[str, ...]
    start: str


class _Path(NamedTuple):
    overdrawn: bool  # a start lacked memory that a sleeper gives back once it wakes
    interrupted: int  # aliases that went down
    waited: int  # starts that aliases sat through while down
    moves: tuple[Move, ...]
    started: frozenset[str]
    stopped: frozenset[str]


def best_order(now: Situation, goal: Goal) -> tuple[Move, ...]:
    """The order that takes the fewest aliases down, and then keeps them down for the fewest starts."""
    ready = frozenset(goal.releases) & now.running
    paths = [_Path(False, 0, 0, (), ready, frozenset())]
    for _round in range(len(goal.releases) - len(ready)):
        best: dict[tuple[frozenset[str], frozenset[str]], _Path] = {}
        for path in paths:
            for release in goal.releases:
                if release not in path.started:
                    longer = _extend(now, goal, path, release)
                    key = (longer.started, longer.stopped)
                    if key not in best or longer[:4] < best[key][:4]:
                        best[key] = longer
        paths = sorted(best.values(), key=lambda path: path[:4])[:BEAM]
    return paths[0].moves


def _crowding(now: Situation, release: str, staying: frozenset[str], order: list[str]) -> set[str]:
    """Those that must go for a release to have its shares. The later in `order`, the more one is spared."""
    claim, kept = now.claims[release], [now.claims[each] for each in staying]
    going = set()
    for old in reversed(order):
        if claim.shares.keys() & now.claims[old].shares.keys() and claim.is_crowded_by([*kept, now.claims[old]]):
            going.add(old)
        else:
            kept.append(now.claims[old])
    return going


def _extend(now: Situation, goal: Goal, path: _Path, release: str) -> _Path:
    def waiting_on(owners: frozenset[str]) -> int:
        """Aliases that these old releases own, and whose wanted owner is not up yet."""
        return sum(
            owner in owners and goal.routes.get(alias) is not None and goal.routes[alias] not in path.started
            for alias, owner in now.routes.items()
        )

    outgoing = now.running - path.started - path.stopped
    evict = {old for old in outgoing if now.claims[old].excludes(now.claims[release])}
    if now.claims[release].shares:
        service = now.claims[release].service
        cost = {old: waiting_on(frozenset({old})) for old in outgoing - evict}
        # First those that nobody would miss, then its own predecessor, and a neighbour only if that is not enough.
        order = sorted(cost, key=lambda old: (cost[old] > 0, now.claims[old].service != service, cost[old], old))
        evict |= _crowding(now, release, path.started, order)
    short = sum(now.claims[each].memory for each in (outgoing - evict) | path.started | {release}) - now.memory
    short += sum(now.held_by(each) for each in now.asleep if each in set(goal.releases) - path.started - {release})
    if short > 0 and now.claims[release].memory:
        for old in sorted(outgoing - evict, key=lambda o: (waiting_on(frozenset({o})), -now.claims[o].memory, o)):
            if short > 0 and now.claims[old].memory:
                evict.add(old)
                short -= now.claims[old].memory
    stopped = path.stopped | evict
    return _Path(
        path.overdrawn or (short > 0 and bool(now.asleep) and release not in now.asleep),
        path.interrupted + waiting_on(frozenset(evict)),
        path.waited + (0 if release in now.asleep else waiting_on(stopped)),
        (*path.moves, Move(tuple(sorted(evict)), release)),
        path.started | {release},
        stopped,
    )
