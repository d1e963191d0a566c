"""Read what really runs, and have the planner find the steps from there to a generation."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...model.machine import Machine
from ...model.plan import Goal, Situation, Step
from ...model.release import AdoptedServer, Identity, Named, StoredRelease, claim_of, has_no_callers, is_follower
from ...provision.preflight.resources import CACHE_RESERVE
from ..generation.state import Generation, Member, routes_of, started
from ..planner.order import best_order
from ..planner.plan import outages, plan
from ..release import sleepers
from ..release.sleepers import Rest
from ..release.store import drifted_files, load_releases
from .draining import limit
from .loading import last_loaded
from .model import ChangeStep, Kind
from .routing import current_routes

# A process that must end although its release may be wanted again is planned as a release of its own.
_STALE = "~"
_ENGINE_MEMORY = 4 * 2**30  # of the host's, which is left beside a sleeper's weights for the engine that starts


class Snapshot:
    """The releases, their processes and the routes. `wanted` are releases that may not be stored yet."""

    def __init__(self, machine: Machine, wanted: Collection[Named] = ()) -> None:
        self.machine, self.stored = machine, load_releases(machine)
        self.releases: dict[str, Named] = {**{each.id: each for each in wanted}, **self.stored}
        for each in wanted:  # `needs` may have been corrected since it was stored
            if isinstance(stored := self.stored.get(each.id), StoredRelease):
                self.releases[each.id] = replace(stored, memory=each.memory)
        self.routes = current_routes(machine)
        self.servers = machine.servers.inspect_all(self.releases.values())
        up = {release.id for release in self.occupying}
        self.sleepers = {name: sleeper for name, sleeper in sleepers.load(machine).items() if name in up}

    @property
    def occupying(self) -> list[Named]:
        return [self.releases[name] for name, server in self.servers.items() if server.occupies]

    def state_of(self, name: str) -> str:
        return "standby" if name in self.sleepers else self.servers[name].state

    def runs_edited_files(self, release: Named) -> bool:
        """An edit that is dated in the future was made before the clock stepped back, perhaps before the start."""
        server, now = self.servers[release.id], self.machine.clock.time()
        times = [self.machine.disk.modified(Path(path)) for path in drifted_files(self.machine, release)]
        return server.occupies and any(edited and not server.started <= edited <= now for edited in times)

    def describe(self) -> str:
        """What runs and what it serves, in a sentence."""
        parts = []
        for release in self.occupying:
            aliases = ", ".join(sorted(alias for alias, owner in self.routes.items() if owner == release.id))
            parts.append(f"{release.id} ({self.state_of(release.id)}, serving {aliases or 'nothing'})")
        down = sorted(alias for alias, owner in self.routes.items() if owner is None)
        return f"Running now: {'; '.join(parts) or 'nothing'}." + (f" Down: {', '.join(down)}." if down else "")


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
    left: Collection[str] = (),
) -> Plan:
    """`spare` are releases that may stay loaded; `restart` are services whose processes must be new.

    `standby` are releases that are to wait for a rollback, if there is room. `left` are those that stay stopped.
    """
    now, routes = _situation(snapshot, kind, restart), routes_of(target)
    startable = snapshot.releases.keys() - set(left)
    wanted = {name: member for name, member in started(target).items() if member["release"] in startable}
    for alias, owner in list(routes.items()):
        if owner and owner not in startable:  # one whose record is lost may still be serving
            routes[alias] = None
            if now.routes.get(alias) == owner:
                del routes[alias]
                now = replace(now, routes={name: to for name, to in now.routes.items() if name != alias})
    proven = set()
    for name, member in wanted.items():
        # Only a release that has answered since it started is ever given a route.
        answered = member["release"] in now.routes.values() or is_follower(snapshot.releases[member["release"]])
        if answered and (kind != "promotion" or _same_proof(member, committed["services"].get(name))):
            proven.add(member["release"])
    releases = tuple(member["release"] for _name, member in sorted(wanted.items()))
    rests = standby or {}
    costs = {name: _cost(rest, snapshot.releases[rest["successor"]]) for name, rest in rests.items()}
    spare = {*spare, *_still_on_standby(snapshot, releases)}
    alone = {name for name in releases if kind == "promotion" or name in snapshot.sleepers}  # gates measure speed
    alone |= {name for name in releases if snapshot.releases[name].cluster}  # each step waits for the other hosts
    goal = Goal(releases, routes, frozenset(proven), frozenset({*spare, *left}), costs, frozenset(releases) - alone)
    planned = plan(now, goal)
    verb = "Commit" if kind == "promotion" else "Confirm"
    last = ChangeStep(action="commit", title=f"{verb} generation {target['number']}")
    steps = _titled(planned, snapshot, kind, approval, rests)
    if kind == "promotion" and snapshot.machine.config.read_ahead:
        steps = _with_read_ahead(steps)
    return Plan([*steps, last], not planned, outages(now, goal, planned))


def _cost(rest: Rest, successor: Named) -> int:
    """The host memory that a release needs to sleep, beyond its claim."""
    beside = _ENGINE_MEMORY + (CACHE_RESERVE if isinstance(successor, Identity) and successor.cache else 0)
    return rest["copy"] and rest["copy"] + beside


def _still_on_standby(snapshot: Snapshot, wanted: Collection[str]) -> set[str]:
    """Those whose successor goes on serving, and whose cards nothing else wants."""
    return {
        name
        for name, sleeper in snapshot.sleepers.items()
        if sleeper.phase == "resting"
        and sleeper.is_intact(snapshot.servers[name])
        and sleeper.rest["successor"] in wanted
        and claim_of(snapshot.releases[name]).fits_beside(
            claim_of(snapshot.releases[each]) for each in wanted if each not in (name, sleeper.rest["successor"])
        )
    }


def _with_read_ahead(steps: list[ChangeStep]) -> list[ChangeStep]:
    """Before the first alias goes down, if a cold start follows."""
    first = next((n for n, step in enumerate(steps) if step.action == "drain" and step.routes), len(steps))
    cold = ", ".join(step.release or "" for step in steps[first:] if step.action == "start")
    read = ChangeStep(action="read", title=f"Read the weights of {cold} ahead")
    return [*steps[:first], read, *steps[first:]] if cold else steps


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
    claims = {name: claim_of(release) for name, release in snapshot.releases.items()}
    running, routes = set(), dict(snapshot.routes)
    asleep = {name: sleeper.rest["copy"] for name, sleeper in snapshot.sleepers.items() if sleeper.asleep}
    for release in (each for each in snapshot.occupying if each.id not in asleep):
        name, is_up = release.id, snapshot.servers[release.id].state == "running"
        edited = kind == "promotion" and snapshot.runs_edited_files(release)
        if name in snapshot.sleepers or (is_up and not edited and release.service not in restart):
            running.add(name)
            continue
        running.add(name + _STALE)
        claims[name + _STALE] = claims[name]
        if is_up:
            routes.update({alias: name + _STALE for alias, owner in routes.items() if owner == name})
    memory = snapshot.machine.memory()
    ours = sum(claims[each].memory for each in (*running, *asleep)) + sum(asleep.values())
    loading = frozenset(name for name in running if _may_hold_a_turn(snapshot, name.rstrip(_STALE)))
    return Situation(claims, frozenset(running), routes, min(memory.total, memory.available + ours), asleep, loading)


def _may_hold_a_turn(snapshot: Snapshot, name: str) -> bool:
    """It has a share, and serves nothing. A rehearsal counts, since its end would upset another's measurements."""
    release = snapshot.releases[name]
    if not release.gpu_share or name in snapshot.routes.values():
        return False
    return has_no_callers(release) or last_loaded(snapshot.machine, name) != snapshot.servers[name].invocation


def _titled(
    planned: list[Step], snapshot: Snapshot, kind: Kind, approval: bool, rests: Mapping[str, Rest]
) -> list[ChangeStep]:
    steps, retiring, releases = [], False, snapshot.releases
    for each in planned:
        if each.action == "start" and each.release in snapshot.sleepers:  # it stayed loaded
            each = replace(each, action="wake")
        release = releases[each.release.rstrip(_STALE)] if each.release else None
        if each.action == "settle":
            retiring = True
            steps += [ChangeStep(action="approve", title="Hold the change for approval")] if approval else []
        elif not (release and _needless(each, release)):
            name = release.id if release else None
            step = ChangeStep(
                each.action, name, each.routes, each.drop, each.together, _title(each, release, kind), retiring
            )
            if each.action == "drain" and kind == "rollback":
                step = replace(step, title=f"{step.title}, for up to {limit(snapshot.machine.config, kind)[0]:g} s")
            if name and each.action in ("sleep", "keep"):
                step = replace(step, rest=rests[name])
            if release and release.cluster:
                step = replace(step, service=release.service, cluster=release.cluster)
            steps.append(step)
    return steps


def _needless(step: Step, release: Named) -> bool:
    """A later rank answers nothing, and a rehearsal or a trial has no requests to finish."""
    return (step.action == "prove" and is_follower(release)) or (step.action == "drain" and has_no_callers(release))


def _title(step: Step, release: Named | None, kind: Kind) -> str:
    name, answer = release and release.id, "completion" if release and release.kind == "chat" else "answer"
    aliases = ", ".join([*step.routes, *step.drop])
    proof = "Run the gates on" if kind == "promotion" else f"Get a real {answer} from"
    drain = f"Take {aliases} off {name} and let its requests finish" if aliases else f"Let {name}'s requests finish"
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


def why_unstartable(machine: Machine, members: Mapping[str, Member], releases: Mapping[str, Named]) -> list[str]:
    """Why these services could not be started again from what is on the disk."""
    problems = []
    for name, member in members.items():
        release = releases.get(member["release"])
        if release is None:
            problems.append(f"{name}: release {member['release']} was pruned, or its record is lost")
        elif isinstance(release, AdoptedServer):
            if machine.servers.inspect(release).state == "missing":
                problems.append(f"{name}: {release.unit or release.container} no longer exists")
        else:
            if machine.builds.status(machine.layout, release.engine["build"]) is None:
                problems.append(f"{name}: build {release.engine['build']} is missing or damaged")
            for each in release.checkpoints.values():
                status = machine.checkpoints.status(each["spec"], machine.layout.checkpoints)
                if not status["ready"]:
                    problems.append(f"{name}: checkpoint {each['path']}: {status['problem']}")
    return problems
