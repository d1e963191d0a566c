"""Choose which releases sleep while the moves are made. A sleeper never costs a serving release its memory."""

from __future__ import annotations

from ...model.plan import Goal, Situation
from .order import Move


def sleepers(now: Situation, goal: Goal, moves: tuple[Move, ...]) -> frozenset[str]:
    """Of the releases that are evicted, and those that sleep already and are not wanted, the ones that have room."""
    claims, awake = now.claims, set(now.running)
    waiting = {name: now.held_by(name) for name in now.asleep if name in goal.releases}
    used, candidates = [], []  # host memory after each move; (release, its first move asleep, its memory)
    for index, move in enumerate(moves):
        awake = (awake - set(move.evict)) | {move.start}
        waiting.pop(move.start, None)
        used.append(sum(claims[name].memory for name in awake) + sum(waiting.values()))
        # A release that wakes takes back all that it had, so nothing can stay on its cards.
        for old in () if move.start in now.asleep else move.evict:
            if old in goal.standby and claims[old].exclusive & claims[move.start].exclusive:
                candidates.append((old, index, claims[old].memory + goal.standby[old]))
    taken = {each for move in moves for each in claims[move.start].places}
    for name in sorted(now.asleep.keys() - set(goal.releases), key=lambda name: (name not in goal.spare, name)):
        if name in goal.spare or not claims[name].places & taken:
            candidates.append((name, 0, now.held_by(name)))
    chosen = set()
    for name, first, memory in candidates:
        if not memory or all(each + memory <= now.memory for each in used[first:]):
            chosen.add(name)
            used[first:] = [each + memory for each in used[first:]]
    return frozenset(chosen)
