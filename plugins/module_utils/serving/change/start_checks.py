"""What would keep a generation from starting, as far as can be seen while everything still runs. Reads only."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.gpus import Card, GpuFacts
from ...model.machine import Machine
from ...model.release import AdoptedServer, Named, Release, StoredRelease
from ...model.specs import rendezvous
from ...provision.gpu import occupancy
from ..generation.state import Generation, Member, load_state, started
from ..release.difference import build_in_words
from . import router_port
from .lease import lock_holders
from .model import Change
from .snapshot import Snapshot


def problems_starting(machine: Machine, target: Generation, committed: Generation, change: Change | None) -> list[str]:
    """Why the target could not be started, a sentence each.

    A service that the way there leaves as it is does not count, even if it is down.
    """
    check = _StartCheck(machine, target, change)
    untouched = {member["release"] for member in started(committed).values()}
    if change:
        untouched &= {member["release"] for member in started(change.target).values()}
    problems, moving = [], {}
    for name, member in started(target).items():
        if member["release"] not in untouched or check.is_displaced(member):
            moving[name] = member
            problems += check.of_service(name, member)
    return problems + check.of_memory(moving)


def problems_restarting(machine: Machine, name: str, member: Member) -> list[str]:
    """What would keep a service from starting again once it has been stopped."""
    return _StartCheck(machine, load_state(machine).current, None).of_service(name, member, anew=True)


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
                problems.append(f"{name}: the build of {build_in_words(release)} is missing or damaged")
            for each in release.checkpoints.values():
                status = machine.checkpoints.status(each["spec"], machine.layout.checkpoints)
                if not status["ready"]:
                    problems.append(f"{name}: checkpoint {each['path']}: {status['problem']}")
    return problems


def edited_builds(machine: Machine, releases: Iterable[Release]) -> list[str]:
    """A clause for each of their builds that has been edited."""
    engines = {each.engine["build"]: build_in_words(each) for each in releases if isinstance(each, StoredRelease)}
    found = []
    for name, engine in sorted(engines.items()):
        integrity = machine.builds.inspect(machine.layout, name)
        if integrity.edits:
            found.append(f"the build of {engine} is not what was built: {integrity.describe()}")
    return found


def ports_taken(snapshot: Snapshot, release: Release) -> Iterator[str]:
    """Name each of a release's ports that some other program has."""
    ours: set[int] = set()
    for name, other in snapshot.stored.items():
        if snapshot.servers[name].occupies:
            ours.update(_ports(other).values())
    for name, port in _ports(release).items():
        if port not in ours and not snapshot.machine.servers.port_is_free(port):
            yield f"its {name}, {port}, is taken by another program. Find it with: ss -ltnp 'sport = :{port}'"


def _ports(release: Release) -> dict[str, int]:
    ports = {"port": release.port}
    if release.cluster and release.cluster["rank"] == 0:  # SGLang picks ports for itself from the same range
        ports["rendezvous_port"] = rendezvous(release.cluster["address"])[1]
    return ports


class _StartCheck:
    """Looks for what would keep services from starting, on their way to `target` from any open change."""

    def __init__(self, machine: Machine, target: Generation, change: Change | None) -> None:
        self.machine = machine
        self.target = target
        self.snapshot = Snapshot(machine)
        self.ours = [self.snapshot.stored[each.id] for each in self.snapshot.occupying]
        self.our_cards: set[str] = set()  # whose memory is ours, or is on its way back
        for release in self.ours:
            self.our_cards.update(release.gpus)
        if change:
            for step in change.steps:
                if step.release in self.snapshot.stored:
                    self.our_cards.update(self.snapshot.stored[step.release].gpus)

    @cached_property
    def facts(self) -> GpuFacts:
        return self.machine.cards.facts(probe=False)

    @cached_property
    def our_pids(self) -> set[int]:
        pids = set(lock_holders(self.machine))  # who may be checking cards
        for release in self.ours:
            pids.update(self.machine.servers.pids(release))
        return pids

    def is_running(self, member: Member) -> bool:
        server = self.snapshot.servers.get(member["release"])
        return server is not None and server.state == "running"

    def is_displaced(self, member: Member) -> bool:
        """Whether another release answers for one of its aliases."""
        owners = {self.snapshot.routes.get(alias) for alias in member["aliases"]}
        owners.discard(member["release"])
        return any(release.id in owners for release in self.ours)

    def of_service(self, name: str, member: Member, anew: bool = False) -> list[str]:
        """What would keep one service from starting. With `anew`, it needs a new process even if it runs."""
        starts = anew or not self.is_running(member)
        release = self.snapshot.stored.get(member["release"])
        found = []
        if starts:
            found += why_unstartable(self.machine, {name: member}, self.snapshot.releases)
        if release:
            causes = list(self.of_cards(release, starts))
            if starts:
                causes += self.of_key_and_ports(release)
            for cause in causes:
                found.append(f"{name}: {cause}")
        return [text.rstrip(".") + "." for text in found]

    def of_cards(self, release: Release, starts: bool) -> Iterator[str]:
        sleeper = self.snapshot.sleepers.get(release.id)
        needs_room = starts or (sleeper and sleeper.asleep)
        for uuid in release.gpus:
            seen = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] == uuid]
            if not seen:
                yield f"the driver no longer sees {uuid}. {self.facts['problem'] or 'The host needs a reboot.'}"
            elif needs_room:
                found = occupancy.obstacle(self.without_us(seen[0]), self.machine.config.ignore)
                if found:
                    yield found.message

    def without_us(self, gpu: Card) -> Card:
        """A card as it will be once our releases have left it."""
        units = {release.unit for release in self.ours if release.unit}
        card = gpu.copy()
        card["holders"] = []
        for holder in gpu["holders"]:
            if holder["pid"] not in self.our_pids and holder["unit"] not in units:
                card["holders"].append(holder)
        if gpu["uuid"] in self.our_cards:
            card["memory_used"] = 0
            if self.facts["container"] and card["holders"] == gpu["holders"]:  # there, ours may look like strangers
                card["holders"] = []
        return card

    def of_key_and_ports(self, release: Release) -> Iterator[str]:
        if isinstance(release, AdoptedServer):
            try:
                self.machine.servers.key(release)
            except HearthError as error:
                yield str(error)
        if not router_port.has_the_routers_port(self.machine, release):
            yield from ports_taken(self.snapshot, release)
            return
        others = router_port.cut_off(self.target, self.snapshot.releases)
        if others:
            yield (
                f"its port, {release.port}, is now the router's, which {', '.join(others)} needs. "
                "Set another router_port, and run site.yml."
            )

    def of_memory(self, moving: dict[str, Member]) -> list[str]:
        memory = self.machine.memory()
        needed = 0
        cold = []
        for name, member in started(self.target).items():
            release = self.snapshot.stored.get(member["release"])
            if release and release.memory:
                needed += release.memory
                if name in moving and not self.is_running(member):
                    cold.append(name)
        if not cold or needed <= memory.available:
            return []
        claimed = sum(release.memory for release in self.ours)
        claimed += sum(sleeper.rest["copy"] for sleeper in self.snapshot.sleepers.values())
        ours = max(claimed, self.machine.servers.resident(self.our_pids))
        available = min(memory.total, memory.available + ours)
        if needed <= available:
            return []
        return [
            f"{', '.join(cold)}: the generation needs {human_bytes(needed)} of host memory, and "
            f"{human_bytes(available)} is available, counting what running releases hold. Stop other programs."
        ]
