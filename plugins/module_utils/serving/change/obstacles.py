"""What would keep a generation from starting, as far as can be seen while everything still runs. Reads only."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.machine import Machine
from ...model.release import AdoptedServer, Release, StoredRelease
from ...model.specs import rendezvous
from ...provision.gpu import occupancy
from ..generation.state import Generation, Member, load_state, started
from . import takeover
from .lease import lock_holders
from .model import Change
from .planning import Snapshot, why_unstartable


def obstacles(machine: Machine, target: Generation, committed: Generation, change: Change | None) -> list[str]:
    """A sentence for each. A service that the way there leaves as it is cannot stand in it, even if it is down."""
    host, others = _Host(machine, target, change), [committed, *([change.target] if change else [])]
    staying = [{member["release"] for member in started(each).values()} for each in others]
    moving = {
        name: member
        for name, member in started(target).items()
        if host.displaces(member) or any(member["release"] not in each for each in staying)
    }
    found = [text for name, member in moving.items() for text in host.against(name, member)]
    return found + host.lack_of_memory(target, moving)


def obstacles_to_restart(machine: Machine, name: str, member: Member) -> list[str]:
    """What would keep a service from starting again once it has been stopped."""
    return _Host(machine, load_state(machine).current, None).against(name, member, anew=True)


def edited_builds(machine: Machine, releases: Iterable[Release]) -> list[str]:
    """A clause for each of their builds that has been edited."""
    names = {each.engine["build"] for each in releases if isinstance(each, StoredRelease)}
    found = {name: machine.builds.inspect(machine.layout, name) for name in sorted(names)}
    return [f"build {name} is not what was built: {it.describe()}" for name, it in found.items() if it.edits]


def ports_taken(snapshot: Snapshot, release: Release) -> Iterator[str]:
    """Name each of a release's ports that some other program has."""
    running = [each for name, each in snapshot.stored.items() if snapshot.servers[name].occupies]
    ours = {port for each in running for port in _ports(each).values()}
    for name, port in _ports(release).items():
        if port not in ours and not snapshot.machine.servers.port_is_free(port):
            yield f"its {name}, {port}, is taken by another program. Find it with: ss -ltnp 'sport = :{port}'"


def _ports(release: Release) -> dict[str, int]:
    ports = {"port": release.port}
    if release.cluster and release.cluster["rank"] == 0:  # SGLang picks ports for itself from the same range
        ports["rendezvous_port"] = rendezvous(release.cluster["address"])[1]
    return ports


class _Host:
    def __init__(self, machine: Machine, target: Generation, change: Change | None) -> None:
        self.machine, self.target, self.snapshot = machine, target, Snapshot(machine)
        self.ours = [self.snapshot.stored[each.id] for each in self.snapshot.occupying]
        named = [self.snapshot.stored.get(step.release or "") for step in change.steps] if change else []
        self.touched = {gpu for each in [*self.ours, *named] if each for gpu in each.gpus}

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.machine.cards.facts(probe=False)

    @cached_property
    def pids(self) -> set[int]:
        """Ours. Whoever holds the lock may be checking cards."""
        return {*lock_holders(self.machine), *(pid for each in self.ours for pid in self.machine.servers.pids(each))}

    def is_running(self, member: Member) -> bool:
        server = self.snapshot.servers.get(member["release"])
        return server is not None and server.state == "running"

    def displaces(self, member: Member) -> bool:
        """Whether another release answers for one of its aliases."""
        owners = {self.snapshot.routes.get(alias) for alias in member["aliases"]}
        return any(each.id in owners for each in self.ours if each.id != member["release"])

    def against(self, name: str, member: Member, anew: bool = False) -> list[str]:
        release, running = self.snapshot.stored.get(member["release"]), self.is_running(member) and not anew
        found = [] if running else why_unstartable(self.machine, {name: member}, self.snapshot.releases)
        if release:
            causes = [*self.cards(release, running), *([] if running else self.place(release))]
            found += [f"{name}: {cause}" for cause in causes]
        return [text.rstrip(".") + "." for text in found]

    def cards(self, release: Release, running: bool) -> Iterator[str]:
        sleeper = self.snapshot.sleepers.get(release.id)
        for uuid in release.gpus:
            gpu = next((each for each in self.facts["gpus"] if each["uuid"] == uuid), None)
            if gpu is None:
                yield f"the driver no longer sees {uuid}. {self.facts['problem'] or 'The host needs a reboot.'}"
            elif not running or (sleeper and sleeper.asleep):
                yield from self.held(gpu)

    def held(self, gpu: dict[str, Any]) -> Iterator[str]:
        units = {each.unit for each in self.ours if each.unit}
        strangers = [each for each in gpu["holders"] if each["pid"] not in self.pids and each["unit"] not in units]
        if gpu["uuid"] in self.touched:  # its memory is ours, or is on its way back
            hidden = self.facts["container"] and strangers == gpu["holders"]  # there, ours may look like strangers
            gpu, strangers = {**gpu, "memory_used": 0}, [] if hidden else strangers
        if found := occupancy.obstacle({**gpu, "holders": strangers}, self.machine.config.ignore):
            yield found.message

    def place(self, release: Release) -> Iterator[str]:
        machine, port = self.machine, release.port
        if isinstance(release, AdoptedServer):
            try:
                machine.servers.key(release)
            except HearthError as error:
                yield str(error)
        if takeover.has_the_routers_port(machine, release):
            if others := takeover.cut_off(self.target, self.snapshot.releases):
                yield (
                    f"its port, {port}, is now the router's, which {', '.join(others)} needs. "
                    "Set another router_port, and run site.yml."
                )
        else:
            yield from ports_taken(self.snapshot, release)

    def lack_of_memory(self, target: Generation, moving: dict[str, Member]) -> list[str]:
        stored, memory = self.snapshot.stored, self.machine.memory()
        claims = {name: stored[it["release"]].memory for name, it in started(target).items() if it["release"] in stored}
        cold = [name for name, member in moving.items() if claims.get(name) and not self.is_running(member)]
        needed = sum(claims.values())
        if not cold or needed <= memory.available:
            return []
        claimed = sum(each.memory for each in self.ours)
        claimed += sum(each.rest["copy"] for each in self.snapshot.sleepers.values())
        available = min(memory.total, memory.available + max(claimed, self.machine.servers.resident(self.pids)))
        if needed <= available:
            return []
        return [
            f"{', '.join(cold)}: the generation needs {human_bytes(needed)} of host memory, and "
            f"{human_bytes(available)} is available, counting what running releases hold. Stop other programs."
        ]
