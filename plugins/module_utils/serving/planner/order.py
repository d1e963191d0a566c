"""Choose the order in which releases start."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from ...model.plan import Goal, Situation
from .eviction import Midway, Move, Rivalry

BEAM = 256  # orders kept after each start, which is all of them for up to ten starts
MANY = 30  # starts. For more, releases that have no bearing on each other are ordered apart, and effort runs short.
EFFORT = BEAM * MANY * (MANY + 1) // 2  # starts that one plan may weigh: all that the beam needs for MANY


class _Order(NamedTuple):
    """Some of the starts. Of two orders, the smaller is the better."""

    overdrawn: bool  # a start lacked memory that a sleeper gives back once it wakes
    interrupted: int  # aliases that went down
    waited: int  # starts that aliases sat through while down
    moves: tuple[Move, ...]
    started: frozenset[str]
    stopped: frozenset[str]
    host: Midway  # before its last move, since most orders are never continued


def best_order(now: Situation, goal: Goal) -> tuple[Move, ...]:
    """The order that takes the fewest aliases down, and then keeps them down for the fewest starts."""
    rivalry = Rivalry(now, goal)
    search = _Search(rivalry)
    if len(rivalry.incoming) <= MANY:
        return search.best_of(rivalry.incoming)
    stretches = []
    for group in sorted(rivalry.groups(), key=len):  # so that the largest gets the effort that the others leave
        stretches.append(_stretches(rivalry, search.best_of(group)))
    moves: list[Move] = []
    for stretch in heapq.merge(*stretches):
        moves += stretch
    return tuple(moves)


class _Search:
    """Lengthens the best orders by one start at a time."""

    def __init__(self, rivalry: Rivalry) -> None:
        self.rivalry = rivalry
        self.untouched = Midway(rivalry)
        self.rounds = len(rivalry.incoming)
        self.effort = EFFORT * MANY // max(self.rounds, MANY)  # among more releases, each start takes longer to weigh

    def best_of(self, group: list[str]) -> tuple[Move, ...]:
        orders = [_Order(False, 0, 0, (), frozenset(), frozenset(), self.untouched)]
        for left in range(len(group), 0, -1):
            # This round's part of the effort. Later ones have fewer starts to choose from.
            affordable = max(1, 2 * self.effort // (left * (self.rounds + 1)))
            orders = self._lengthen(orders[:affordable], group)
            self.rounds -= 1
        return orders[0].moves

    def _lengthen(self, orders: list[_Order], group: list[str]) -> list[_Order]:
        """The best orders that are one start longer, best first. Each leaves the host in another state."""
        best: dict[tuple[frozenset[str], frozenset[str]], _Order] = {}
        to_beat = None
        for order in orders:
            if to_beat and order > to_beat:  # a start never makes an order better, and the rest are worse still
                break
            for longer in self._continuations(order, group, to_beat):
                state = (longer.started, longer.stopped)
                if state not in best or longer < best[state]:
                    best[state] = longer
            if len(best) > BEAM + BEAM // 4:
                kept = sorted(best.values())[:BEAM]
                best = {(each.started, each.stopped): each for each in kept}
                to_beat = kept[-1]
        return sorted(best.values())[:BEAM]

    def _continuations(self, order: _Order, group: list[str], to_beat: _Order | None) -> list[_Order]:
        """The order with each start that it lacks, unless that is sure to be worse than `to_beat`."""
        host = order.host.after(order.moves[-1]) if order.moves else order.host
        asleep = self.rivalry.now.asleep
        limit = to_beat[:3] if to_beat else None
        loses_ties = to_beat is not None and order.moves > to_beat.moves
        found = []
        for new in group:
            if new in order.started:
                continue
            self.effort -= 1
            evict, lacks_memory = host.evictions(new)
            interrupted = 0
            for old in evict:
                interrupted += host.waiting[old]
            overdrawn, waited = order.overdrawn, order.waited
            if new not in asleep:  # a wake is over in a moment, and needs no more memory
                overdrawn = overdrawn or (lacks_memory and bool(asleep))
                waited += host.down + interrupted
            cost = (overdrawn, order.interrupted + interrupted, waited)
            if limit and (cost > limit or (cost == limit and loses_ties)):
                continue
            moves = (*order.moves, Move(tuple(sorted(evict)), new))
            found.append(_Order(*cost, moves, order.started | {new}, order.stopped.union(evict), host))
        return found


def _stretches(rivalry: Rivalry, moves: tuple[Move, ...]) -> list[list[Move]]:
    """The moves, cut wherever no alias is down. Only there may another group's come between them."""
    stretches: list[list[Move]] = [[]]
    stopped: set[str] = set()
    for index, move in enumerate(moves):
        stretches[-1].append(move)
        stopped.update(move.evict)
        if all(stopped.isdisjoint(rivalry.inherits[later.start]) for later in moves[index + 1 :]):
            stretches.append([])
    return stretches[:-1]
