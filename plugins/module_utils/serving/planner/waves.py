"""Choose which starts happen at the same time."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.plan import Goal, Situation
from .order import Move


def waves(now: Situation, goal: Goal, moves: Iterable[Move], sleeping: frozenset[str]) -> list[list[Move]]:
    """The moves, in order and in groups. All of a group's evictions come before its starts.

    A start joins the ones before it if the host has memory for them all, and if what it evicts has no alias that
    could have moved to one of them first.
    """
    found: list[list[Move]] = []
    held = {name: now.claims[name].memory for name in now.running}
    held.update({name: now.held_by(name) for name in now.asleep if name in sleeping or name in goal.releases})
    for move in moves:
        for old in move.evict:
            held[old] = held[old] + goal.standby[old] if old in sleeping else 0
        held[move.start] = now.claims[move.start].memory
        loading = {each.start for each in found[-1]} if found else set()
        spared = any(owner in move.evict and goal.routes.get(alias) in loading for alias, owner in now.routes.items())
        fits = not held[move.start] or sum(held.values()) <= now.memory
        if loading and {*loading, move.start} <= goal.sociable and fits and not spared:
            found[-1].append(move)
        else:
            found.append([move])
    return found
