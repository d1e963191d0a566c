"""Have the planner find the steps from what really runs to a generation, and give them their titles."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from ...model.plan import Goal, Routes, Situation, Step, aliases_of, releases_with
from ...model.release import Identity, Named, claim_of, has_no_callers, is_follower
from ...provision.preflight.resources import CACHE_RESERVE
from ..generation.state import Generation, Member, routes_of, started
from ..planner.order import best_order
from ..planner.plan import outages, plan
from ..release.sleepers import Rest
from .draining import limit
from .loading import last_loaded
from .model import ChangeStep, Kind
from .snapshot import Snapshot

# A process that must end although its release may be wanted again is planned as a release of its own.
_STALE = "~"
_ENGINE_MEMORY = 4 * 2**30  # of the host's, which is left beside a sleeper's weights for the engine that starts


class Plan(NamedTuple):
    steps: list[ChangeStep]  # the last one commits
    idle: bool  # the host is as the generation wants it
    outages: dict[str, list[str]]  # alias -> the releases that start while it is down


def plan_change(
    snapshot: Snapshot,
    kind: Kind,
    target: Generation,
    committed: Generation,
    approval: bool = False,
    spare: Collection[str] = (),
    restart: Collection[str] = (),
    standby: Mapping[str, Rest] | None = None,
    stay_stopped: Collection[str] = (),
) -> Plan:
    """Plan the way from what runs to a generation.

    `spare` are releases that may stay loaded; `restart` are services whose processes must be new.
    `standby` are releases that are to wait for a rollback, if there is room. `stay_stopped` are never started.
    """
    rests = standby or {}
    startable = snapshot.releases.keys() - set(stay_stopped)
    now, routes = _without_unstartable(_situation(snapshot, kind, restart), routes_of(target), startable)
    releases = []
    proven = set()
    concurrent = set()
    for service, member in sorted(started(target).items()):
        name = member["release"]
        if name not in startable:
            continue
        releases.append(name)
        release = snapshot.releases[name]
        # Only a release that has answered since it started is ever given a route.
        answered = name in now.routes.values() or is_follower(release)
        if kind == "rollback" and not release.cluster and _was_started_again(snapshot, name):
            answered = False
        if answered and (kind != "promotion" or _same_proof(member, committed["services"].get(service))):
            proven.add(name)
        # A promotion's gates measure speed, and each step of a cluster waits for the other hosts.
        if kind != "promotion" and name not in snapshot.sleepers and not release.cluster:
            concurrent.add(name)
    goal = Goal(
        tuple(releases),
        routes,
        proven=frozenset(proven),
        spare=frozenset({*spare, *stay_stopped, *_still_on_standby(snapshot, releases, kind)}),
        standby={name: _cost(rest, snapshot.releases[rest["successor"]]) for name, rest in rests.items()},
        concurrent=frozenset(concurrent),
    )
    planned = plan(now, goal)
    steps = _titled(planned, snapshot, kind, approval, rests)
    if kind == "promotion" and snapshot.machine.config.read_ahead:
        steps = _with_read_ahead(steps)
    verb = "Commit" if kind == "promotion" else "Confirm"
    steps.append(ChangeStep(action="commit", title=f"{verb} generation {target['number']}"))
    return Plan(steps, idle=not planned, outages=outages(now, goal, planned))


def _was_started_again(snapshot: Snapshot, name: str) -> bool:
    """Whether systemd has replaced its process, and the guard has yet to see the new one ready."""
    loaded = last_loaded(snapshot.machine, name)
    return loaded is not None and snapshot.state_of(name) == "running" and loaded != snapshot.servers[name].invocation


def _is_loading_again(snapshot: Snapshot, name: str) -> bool:
    release = snapshot.stored.get(name)
    if release is None or release.cluster or not _was_started_again(snapshot, name):
        return False
    return not snapshot.machine.engines.is_ready(release)


def _without_unstartable(now: Situation, wanted: Routes, startable: Collection[str]) -> tuple[Situation, Routes]:
    """The situation and the wanted routes, with no alias that is to go to a release that cannot be started."""
    live, routes = dict(now.routes), dict(wanted)
    for alias, owner in wanted.items():
        if owner is None or owner in startable:
            continue
        if live.get(alias) == owner:  # one whose record is lost may still be serving, and is left to it
            del live[alias], routes[alias]
        else:
            routes[alias] = None
    return replace(now, routes=live), routes


def _cost(rest: Rest, successor: Named) -> int:
    """The host memory that a release needs to sleep, beyond its claim."""
    if not rest["copy"]:
        return 0
    cost = rest["copy"] + _ENGINE_MEMORY
    if isinstance(successor, Identity) and successor.cache:
        cost += CACHE_RESERVE
    return cost


def _still_on_standby(snapshot: Snapshot, wanted: Collection[str], kind: Kind) -> set[str]:
    """The sleepers whose successor goes on serving, and whose cards nothing else wants."""
    found = set()
    for name, sleeper in snapshot.sleepers.items():
        successor = sleeper.rest["successor"]
        if sleeper.phase != "resting" or successor not in wanted or not sleeper.is_intact(snapshot.servers[name]):
            continue
        is_overdue = snapshot.machine.clock.monotonic() > sleeper.until
        if is_overdue and kind == "restore":  # the guard ends none while a change is open, as in a long comparison
            continue
        others = [snapshot.releases[each] for each in wanted if each not in (name, successor)]
        if claim_of(snapshot.releases[name]).fits_beside(map(claim_of, others)):
            found.add(name)
    return found


def _with_read_ahead(steps: list[ChangeStep]) -> list[ChangeStep]:
    """Add a step that reads weights before the first alias goes down, if a cold start follows."""
    for index, step in enumerate(steps):
        if step.action == "drain" and step.routes:
            cold = ", ".join(releases_with(steps[index:], "start"))
            if not cold:
                break
            read = ChangeStep(action="read", title=f"Read the weights of {cold} ahead")
            return [*steps[:index], read, *steps[index:]]
    return steps


def in_the_way(snapshot: Snapshot, release: Named) -> list[str]:
    """The releases that a plan would stop in order to start this one."""
    moves = best_order(_situation(snapshot, "restore", ()), Goal((release.id,), {}))
    return [name.rstrip(_STALE) for move in moves for name in move.evict]


def make_room(
    snapshot: Snapshot, release: Named, routes: Mapping[str, str | None], standby: Mapping[str, Rest]
) -> list[ChangeStep]:
    """The steps before the start of a release that gets no route. Whatever is not in its way stays as it is."""
    now = _situation(snapshot, "restore", ())
    now = replace(now, claims={**now.claims, release.id: claim_of(release)})
    costs = {name: _cost(rest, release) for name, rest in standby.items()}
    planned = plan(now, Goal((release.id,), routes, spare=now.running, standby=costs))
    return _titled(planned[: planned.index(Step("start", release.id))], snapshot, "comparison", False, standby)


def _same_proof(one: Member, other: Member | None) -> bool:
    return other is not None and all(one.get(key) == other.get(key) for key in ("release", "gates", "resolved"))


def _situation(snapshot: Snapshot, kind: Kind, restart: Collection[str]) -> Situation:
    """The host in the planner's terms."""
    claims = {name: claim_of(release) for name, release in snapshot.releases.items()}
    routes = dict(snapshot.routes)
    running = set()
    loading = set()
    asleep = {}
    held = 0  # host memory
    for release in snapshot.occupying:
        name = release.id
        held += claims[name].memory
        sleeper = snapshot.sleepers.get(name)
        if sleeper and sleeper.asleep:
            asleep[name] = sleeper.rest["copy"]
            held += sleeper.rest["copy"]
            continue
        is_up = snapshot.servers[name].state == "running"
        is_edited = kind == "promotion" and snapshot.runs_edited_files(release)
        if not sleeper and (not is_up or is_edited or release.service in restart):
            name += _STALE
            claims[name] = claims[release.id]
            if is_up:
                routes.update(dict.fromkeys(aliases_of(routes, release.id), name))
        elif kind == "promotion" and _is_loading_again(snapshot, name):
            routes.update(dict.fromkeys(aliases_of(routes, name), name + _STALE))  # they were the dead process's
        running.add(name)
        if _may_hold_a_turn(snapshot, release.id):
            loading.add(name)
    memory = snapshot.machine.memory()
    usable = min(memory.total, memory.available + held)
    return Situation(claims, frozenset(running), routes, usable, asleep, frozenset(loading))


def _may_hold_a_turn(snapshot: Snapshot, name: str) -> bool:
    """Whether others may be waiting for it to finish loading on a shared card."""
    release = snapshot.releases[name]
    if not release.gpu_share or name in snapshot.routes.values():
        return False
    if has_no_callers(release):  # a rehearsal's end would upset another's measurements
        return True
    return last_loaded(snapshot.machine, name) != snapshot.servers[name].invocation


def _titled(
    planned: list[Step], snapshot: Snapshot, kind: Kind, approval: bool, rests: Mapping[str, Rest]
) -> list[ChangeStep]:
    """The planner's steps as a change stores them, less those that would do nothing."""
    steps = []
    retiring = False
    for each in planned:
        if each.action == "settle":
            retiring = True
            if approval:
                steps.append(ChangeStep(action="approve", title="Hold the change for approval"))
            continue
        step = ChangeStep(
            action=each.action, routes=each.routes, drop=each.drop, together=each.together, retiring=retiring
        )
        release = None
        if each.release:
            release = snapshot.releases[each.release.rstrip(_STALE)]
            if _needless(each, release):
                continue
            step = replace(step, release=release.id)
            if each.action == "start" and release.id in snapshot.sleepers:  # it stayed loaded
                step = replace(step, action="wake")
            if each.action in ("sleep", "keep"):
                step = replace(step, rest=rests[release.id])
            if release.cluster:
                step = replace(step, service=release.service, cluster=release.cluster)
        title = _title(step, release, kind)
        if step.action == "drain" and kind == "rollback":
            seconds, _variable = limit(snapshot.machine.config, kind)
            title += f", for up to {seconds:g} s"
        steps.append(replace(step, title=title))
    return steps


def _needless(step: Step, release: Named) -> bool:
    """Whether it would prove a later rank, which answers nothing, or drain a release that has no callers."""
    if step.action == "prove":
        return is_follower(release)
    return step.action == "drain" and has_no_callers(release)


def _title(step: Step, release: Named | None, kind: Kind) -> str:
    name = step.release
    aliases = ", ".join([*step.routes, *step.drop])
    if kind == "promotion":
        proof = "Run the gates on"
    elif release and release.kind == "chat":
        proof = "Get a real completion from"
    else:
        proof = "Get a real answer from"
    drain = f"Let {name}'s requests finish"
    if aliases:
        drain = f"Take {aliases} off {name} and let its requests finish"
    return {
        "start": f"Start {name} and wait until it is ready",
        "wake": f"Wake {name}",
        "together": f"Start {', '.join(step.together)} together, and route each as soon as it has answered",
        "prove": f"{proof} {name} directly",
        "route": f"Route {aliases} to {name}",
        "prove_routed": f"{proof} {name} through the router",
        "withdraw": f"Stop serving {aliases}",
        "drain": drain,
        "stop": f"Stop {name}",
        "sleep": f"Put {name} to sleep",
        "keep": f"Keep {name} loaded, on standby",
    }[step.action]
