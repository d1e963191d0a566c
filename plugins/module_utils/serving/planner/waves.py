"""Choose which starts happen at the same time."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.plan import Goal, Situation
from .eviction import Move


def waves(now: Situation, goal: Goal, moves: Iterable[Move], sleeping: frozenset[str]) -> list[list[Move]]:
    """The moves, in order and in groups. All of a group's evictions come before its starts."""
    held = {name: now.claims[name].memory for name in now.running}
    for name in now.asleep:
        if name in sleeping or name in goal.releases:
            held[name] = now.held_by(name)
    found: list[list[Move]] = []
    for move in moves:
        for old in move.evict:
            if old in sleeping:
                held[old] += goal.standby[old]
            else:
                held[old] = 0
        held[move.start] = now.claims[move.start].memory
        has_memory = not held[move.start] or sum(held.values()) <= now.memory
        if found and has_memory and _may_join(now, goal, found[-1], move):
            found[-1].append(move)
        else:
            found.append([move])
    return found


def _may_join(now: Situation, goal: Goal, wave: list[Move], move: Move) -> bool:
    """Whether all may load at once, and the move evicts no alias that could have gone to one of the wave first."""
    loading = {each.start for each in wave}
    if not {*loading, move.start} <= goal.concurrent:
        return False
    return not any(owner in move.evict and goal.routes.get(alias) in loading for alias, owner in now.routes.items())
