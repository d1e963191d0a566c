"""Choose which releases sleep while the moves are made. A sleeper never costs a serving release its memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...model.plan import Goal, Situation
from .eviction import Move


def sleepers(now: Situation, goal: Goal, moves: tuple[Move, ...]) -> frozenset[str]:
    """Of the releases that are evicted, and those that sleep already and are not wanted, the ones that have room."""
    used = _memory_after_each(now, goal, moves)
    chosen = set()
    for name, first_move, memory in [*_evicted(now, goal, moves), *_asleep_already(now, goal, moves)]:
        affected = range(first_move, len(moves))
        if memory and any(used[index] + memory > now.memory for index in affected):
            continue
        chosen.add(name)
        for index in affected:
            used[index] += memory
    return frozenset(chosen)


class _Candidate(NamedTuple):
    release: str
    first_move: int  # during which it is asleep
    memory: int


def _memory_after_each(now: Situation, goal: Goal, moves: tuple[Move, ...]) -> list[int]:
    """The host memory in use after each move, if no release slept but those that are to wake."""
    held = {name: now.claims[name].memory for name in now.running}
    for name in now.asleep.keys() & goal.releases:
        held[name] = now.held_by(name)
    used = []
    for move in moves:
        for old in move.evict:
            del held[old]
        held[move.start] = now.claims[move.start].memory
        used.append(sum(held.values()))
    return used


def _evicted(now: Situation, goal: Goal, moves: tuple[Move, ...]) -> Iterator[_Candidate]:
    for index, move in enumerate(moves):
        if move.start in now.asleep:  # it takes back all that it had, so nothing can stay on its cards
            continue
        for old in move.evict:
            claim = now.claims[old]
            if old in goal.standby and claim.exclusive & now.claims[move.start].exclusive:
                yield _Candidate(old, index, claim.memory + goal.standby[old])


def _asleep_already(now: Situation, goal: Goal, moves: tuple[Move, ...]) -> Iterator[_Candidate]:
    """The spare ones come first. Any other may stay until the end, if its cards are not needed."""
    needed: set[str] = set()
    for move in moves:
        needed |= now.claims[move.start].places
    unwanted = now.asleep.keys() - set(goal.releases)
    for name in sorted(unwanted & goal.spare):
        yield _Candidate(name, 0, now.held_by(name))
    for name in sorted(unwanted - goal.spare):
        if not now.claims[name].places & needed:
            yield _Candidate(name, 0, now.held_by(name))
