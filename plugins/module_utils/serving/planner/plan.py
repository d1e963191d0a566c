"""One planner for both directions: promotion, rollback and restore differ only in their goal."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from ...model.plan import Action, Goal, Situation, Step, after, aliases_of
from .eviction import Move
from .order import best_order
from .standby import sleepers
from .waves import waves


def plan(now: Situation, goal: Goal) -> list[Step]:
    """The steps from what runs to what is wanted. Empty when they are the same."""
    draft = _Draft(now, goal)
    draft.withdraw_from_the_dead()

    # One that is not wanted could keep the others from their turn for ever, even where there is room for all.
    for old in sorted(now.loading - set(goal.releases) - goal.spare):
        draft.take_out(old)
        now = replace(now, running=now.running - {old})

    loading = []
    for release in goal.releases:
        if release not in now.running:
            continue
        if release in goal.concurrent and release not in goal.proven:
            loading.append(Move((), release))  # it has not answered yet, and must not keep the others waiting
        else:
            draft.bring_in(release, proven=release in goal.proven)

    moves = best_order(now, goal)
    sleeping = sleepers(now, goal, moves)
    unwanted_sleepers = now.asleep.keys() - set(goal.releases)
    for old in sorted(unwanted_sleepers - sleeping):
        draft.add(Step("stop", old))
    for wave in waves(now, goal, [*loading, *moves], sleeping):
        draft.make_moves(wave, sleeping)

    outgoing = now.running - set(goal.releases) - goal.spare
    for move in moves:
        outgoing -= set(move.evict)
    draft.retire(outgoing, superseded=(unwanted_sleepers & sleeping) - goal.spare)
    return draft.steps


class _Draft:
    """The steps so far, and the routes that they lead to."""

    def __init__(self, now: Situation, goal: Goal) -> None:
        self.now = now
        self.goal = goal
        self.steps: list[Step] = []
        self.routes = dict(now.routes)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.routes = after(self.routes, step)

    def vacate(self, action: Action, release: str | None, aliases: list[str]) -> None:
        """Add a step that leaves these aliases with no owner, and drops those that the goal lacks."""
        kept = sorted(self.goal.routes.keys() & aliases)
        dropped = sorted(aliases - self.goal.routes.keys())
        self.add(Step(action, release, dict.fromkeys(kept), tuple(dropped)))

    def withdraw_from_the_dead(self) -> None:
        """Withdraw each route to a release that is not running, or callers would reach it before its gates."""
        dangling = []
        for alias, owner in self.routes.items():
            if owner is not None and owner not in self.now.running:
                dangling.append(alias)
        if dangling:
            self.vacate("withdraw", None, dangling)

    def bring_in(self, release: str, proven: bool) -> None:
        if not proven:
            self.add(Step("wake" if release in self.now.asleep else "start", release))
            self.add(Step("prove", release))
        owned = aliases_of(self.goal.routes, release)
        moving = [alias for alias in owned if self.routes.get(alias) != release]
        if moving:
            self.add(Step("route", release, dict.fromkeys(moving, release)))
        if moving or (owned and not proven):
            self.add(Step("prove_routed", release))

    def take_out(self, release: str, end: Action = "stop") -> None:
        self.vacate("drain", release, aliases_of(self.routes, release))
        self.add(Step(end, release))

    def make_moves(self, wave: list[Move], sleeping: frozenset[str]) -> None:
        for move in wave:
            for old in move.evict:
                self.take_out(old, "sleep" if old in sleeping else "stop")
        if len(wave) > 1:
            self.add(Step("together", together=tuple(move.start for move in wave)))
        for move in wave:
            self.bring_in(move.start, proven=False)

    def retire(self, outgoing: Set[str], superseded: Set[str]) -> None:
        """Remove what is left over, once every wanted alias is served. `superseded` are asleep."""
        ownerless = list(self.routes.keys() - self.goal.routes.keys())
        for alias, owner in self.goal.routes.items():
            is_parked_already = alias in self.routes and self.routes[alias] is None
            if owner is None and not is_parked_already:
                ownerless.append(alias)
        if self.steps or ownerless or outgoing or superseded:
            self.add(Step("settle"))
        if ownerless:
            self.vacate("withdraw", None, ownerless)
        for old in sorted(superseded):
            self.add(Step("stop", old))
        for old in sorted(outgoing):
            if old in self.goal.standby:
                self.add(Step("keep", old))
            else:
                self.take_out(old)


def outages(now: Situation, goal: Goal, steps: list[Step]) -> dict[str, list[str]]:
    """For each working alias that the plan interrupts, the releases that start while it is down."""
    down: dict[str, list[str]] = {}
    routes, wave = dict(now.routes), set[str]()
    for step in steps:
        wave = set(step.together) or wave
        for alias, owner in step.routes.items():
            if owner is None and routes.get(alias) in now.running and goal.routes.get(alias) is not None:
                down[alias] = []
        routes = after(routes, step)
        if step.action in ("start", "wake") and step.release:
            for alias, waits in down.items():
                beside = step.release != goal.routes[alias] and {step.release, goal.routes[alias]} <= wave
                if routes[alias] is None and not beside:
                    waits.append(step.release)
    return down
