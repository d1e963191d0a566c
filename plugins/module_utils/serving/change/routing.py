"""Reading and changing the route table."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.plan import Step, after, releases_with
from ...model.release import Release, StoredRelease
from ...model.routes import Profile, Route
from ...sglang import replicas
from ...sglang.resolved.settings import longest_request
from ...sglang.routes import adapter_paths, closed_routes, refused_paths
from ..generation.state import Generation
from ..release.adapters import adapters_of
from ..release.store import load_releases, observed
from .model import Change


def _table(machine: Machine) -> dict[str, Route | None]:
    profile = machine.router.current(machine.layout)
    return profile["routes"] if profile else {}


def current_routes(machine: Machine) -> dict[str, str | None]:
    return {alias: route["release"] if route else None for alias, route in _table(machine).items()}


def live_routes(machine: Machine) -> dict[str, Route]:
    """The route of each release that has one."""
    return {route["release"]: route for route in _table(machine).values() if route}


def awaited(machine: Machine, change: Change) -> list[str]:
    """The aliases whose callers are worth holding: those that are still to be routed to a release that wakes."""
    coming = releases_with(change.steps, "wake")
    if machine.config.hold_cold_starts:
        coming += releases_with(change.steps, "start")
    aliases: list[str] = []
    for step in change.steps[change.done :]:
        if step.action == "route" and step.release in coming and step.release not in change.failed:
            aliases += step.routes
    return aliases


def hold(machine: Machine, aliases: Collection[str]) -> None:
    """Hold the callers of these aliases, where they have no route, and let all others go."""
    profile = machine.router.current(machine.layout)
    if not profile:
        return
    holding = _holding(profile, aliases)
    if holding["held"] != profile.get("held", []):
        machine.router.switch(machine.layout, holding)


def _holding(profile: Profile, aliases: Collection[str]) -> Profile:
    held = sorted(alias for alias, route in profile["routes"].items() if route is None and alias in aliases)
    return {"routes": profile["routes"], "engines": profile["engines"], "held": held}


def reroute(
    machine: Machine,
    step: Step,
    releases: Mapping[str, Release],
    held: Collection[str] = (),
    generation: Generation | None = None,
) -> None:
    """Make a step's route changes in one switch, from which on the callers of `held` wait instead of being refused.

    The generation's gates say which paths are closed. Without one, they stay as they are.
    """
    live, arriving = live_routes(machine), {}
    for owner in step.routes.values():
        if owner and owner not in arriving:
            arriving[owner] = route_to(machine, releases[owner])
            if generation:
                arriving[owner]["closed"] = _closed(generation).get(owner, [])
            elif owner in live:
                arriving[owner]["closed"] = live[owner].get("closed", [])
    known = {**live, **arriving}
    profile = Profile(routes={}, engines={})
    for alias, owner in sorted(after(current_routes(machine), step).items()):
        profile["routes"][alias] = None
        if owner:
            profile["routes"][alias] = known[owner]
            profile["engines"][known[owner]["service"]] = known[owner]
    for route in arriving.values():  # while a service has two releases, its metrics are the newer one's
        profile["engines"][route["service"]] = route
    machine.router.switch(machine.layout, _holding(profile, held))


def _closed(generation: Generation) -> dict[str, list[str]]:
    return {member["release"]: closed_routes(member["gates"]) for member in generation["services"].values()}


def follow_gates(machine: Machine, generation: Generation, only: str | None = None) -> None:
    """Open and close the paths of releases that keep their routes, as the generation's gates say."""
    profile, closed = machine.router.current(machine.layout), _closed(generation)
    if not profile:
        return
    wanted = copy.deepcopy(profile)
    for route in (*wanted["routes"].values(), *wanted["engines"].values()):
        if route is None or only not in (None, route["release"]):
            continue
        paths = closed.get(route["release"])
        if paths is not None and paths != route.get("closed", []):
            route["closed"] = paths
    if wanted != profile:
        machine.router.switch(machine.layout, wanted)


def refresh(machine: Machine) -> None:
    """Write the live routes anew, each to the release that it has. The caller holds the lock."""
    releases = load_releases(machine)
    routes = {alias: owner for alias, owner in current_routes(machine).items() if owner in releases}
    profile = machine.router.current(machine.layout)
    if profile:
        reroute(machine, Step("route", routes=routes), releases, profile.get("held", []))


def _resolved(machine: Machine, release: Release) -> dict[str, Any]:
    """The engine's settings, or failing that what it said at its gates. A route never fails for want of them."""
    with suppress(HearthError):
        return machine.engines.resolved(release)
    return observed(machine, release.id).get("resolved") or {}


def route_to(machine: Machine, release: Release) -> Route:
    resolved = _resolved(machine, release)
    built = release.engine.get("version") if isinstance(release, StoredRelease) else None
    version = built or resolved.get("version")
    route = Route(
        service=release.service,
        release=release.id,
        port=release.port,
        served_name=release.served_name,
        context_length=longest_request(machine.engines.context_length(release), resolved),
        key=machine.servers.key(release),
        refused=refused_paths(version, release.kind),
    )
    if replicas.count(resolved) > 1:
        route["replicas"] = replicas.count(resolved)
    names = adapters_of(release)
    if names:
        route["adapters"] = names
        route["adapter_paths"] = adapter_paths(version)
    return route
