"""One planner for both directions: promotion, rollback and restore differ only in their goal."""

from __future__ import annotations

from dataclasses import replace

from ...model.plan import Action, Goal, Situation, Step, after
from .order import Move, best_order
from .standby import sleepers
from .waves import waves


def plan(now: Situation, goal: Goal) -> list[Step]:
    """The steps from what runs to what is wanted. Empty when they are the same."""
    steps: list[Step] = []
    routes = dict(now.routes)

    def add(step: Step) -> None:
        nonlocal routes
        steps.append(step)
        routes = after(routes, step)

    def vacate(action: Action, release: str | None, aliases: list[str]) -> Step:
        kept = {alias: None for alias in sorted(aliases) if alias in goal.routes}
        return Step(action, release, kept, tuple(sorted(set(aliases) - set(kept))))

    def bring_in(release: str, proven: bool) -> None:
        if not proven:
            add(Step("wake" if release in now.asleep else "start", release))
            add(Step("prove", release))
        owned = sorted(alias for alias, owner in goal.routes.items() if owner == release)
        moving = {alias: release for alias in owned if routes.get(alias) != release}
        if moving:
            add(Step("route", release, moving))
        if moving or (owned and not proven):
            add(Step("prove_routed", release))

    def take_out(release: str, end: Action = "stop") -> None:
        add(vacate("drain", release, [alias for alias, owner in routes.items() if owner == release]))
        add(Step(end, release))

    # A route to a release that is not running would reach it again as it starts, before its gates.
    dangling = [alias for alias, owner in routes.items() if owner is not None and owner not in now.running]
    if dangling:
        add(vacate("withdraw", None, dangling))

    # One that is not wanted could keep the others from their turn for ever, even where there is room for all.
    for old in sorted(now.loading - set(goal.releases) - goal.spare):
        take_out(old)
        now = replace(now, running=now.running - {old})

    # One that runs and has not answered may still be loading, so it must not keep the others waiting.
    loading = [each for each in goal.releases if each in (now.running & goal.sociable) - goal.proven]
    for release in goal.releases:
        if release in now.running and release not in loading:
            bring_in(release, release in goal.proven)
    outgoing = set(now.running) - set(goal.releases)
    moves, unwanted = best_order(now, goal), now.asleep.keys() - set(goal.releases)
    sleeping = sleepers(now, goal, moves)
    for old in sorted(unwanted - sleeping):
        add(Step("stop", old))
    for wave in waves(now, goal, [*(Move((), each) for each in loading), *moves], sleeping):
        for old in (old for move in wave for old in move.evict):
            take_out(old, "sleep" if old in sleeping else "stop")
            outgoing.remove(old)
        if len(wave) > 1:
            add(Step("together", together=tuple(move.start for move in wave)))
        for move in wave:
            bring_in(move.start, proven=False)

    ownerless = [alias for alias in routes if alias not in goal.routes]
    ownerless += [alias for alias, owner in goal.routes.items() if owner is None and routes.get(alias, "") is not None]
    outgoing -= goal.spare
    superseded = (unwanted & sleeping) - goal.spare
    if steps or ownerless or outgoing or superseded:
        add(Step("settle"))
    if ownerless:
        add(vacate("withdraw", None, ownerless))
    for old in sorted(superseded):
        add(Step("stop", old))
    for old in sorted(outgoing):
        if old in goal.standby:
            add(Step("keep", old))
        else:
            take_out(old)
    return steps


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
