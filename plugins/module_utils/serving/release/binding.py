"""Tie each wanted service to this host: exact commits, a build, checkpoints and GPU UUIDs. Reads only."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, cast

from ...base.errors import HearthError
from ...base.system.secrets import without_login
from ...model.build import Build, Integrity
from ...model.checkpoint import FoundCheckpoint
from ...model.findings import error
from ...model.gpus import GpuFacts
from ...model.machine import Machine
from ...model.pins import pins_of
from ...model.protocol import Inventory
from ...model.release import AdoptedServer, Identity
from ...model.specs import CheckpointSpec, Cluster, EngineSpec, Finding, ServiceSpec
from ...provision.build.identity import is_pinned
from ...provision.gpu import select
from ...sglang import adapters
from ...sglang.resolved.parallelism import with_tp_size
from . import cache_size, parsers, spelling
from .adapters import ROLE
from .difference import summarise_build
from .folders import checkpoint_of
from .matching import Matcher, meeting_at
from .parsers import Choice
from .store import load_releases


@dataclass
class Candidate:
    service: ServiceSpec
    engine: EngineSpec  # pinned
    build_id: str
    build: Build | None  # None until it is built
    checkpoints: dict[str, FoundCheckpoint]  # by role
    cuda_home: str | None
    identity: Identity
    sizing: cache_size.Sizing | None
    objections: list[Finding] = field(default_factory=list)  # what its build's description says against it
    parsers: Choice = field(default_factory=Choice)


class Binding:
    """The wanted services and adopted servers, as they would be on this host.

    `pins` and `gpu_pins` are the host's, and `serving` are the releases of the generation that has those pins.
    """

    def __init__(
        self,
        machine: Machine,
        asked: Inventory,
        facts: GpuFacts,
        pins: dict[str, str],
        gpu_pins: dict[str, str],
        serving: Collection[str] = (),
    ) -> None:
        self._machine = machine
        self._settings = asked["settings"]
        self.facts = facts
        self._refresh = asked["update_pins"]
        stored = load_releases(machine)
        self._matcher = Matcher(stored, serving)
        self._serving = [stored[name] for name in serving if name in stored]
        self._known = {} if self._refresh else dict(pins)
        self._own_pins = pins
        self._known.update(asked["pins"])
        self.pins = pins_of(asked["wanted"]["supplied"])
        self.kept_pins: dict[str, str] = {}  # those that a running service relies on, and the fleet must follow
        self.trees: dict[str, str] = {}  # pins that no generation keeps, and no other host shares
        self.gpu_pins = {} if asked["update_gpu_pins"] else dict(gpu_pins)
        self.gpu_problems: list[str] = []  # GPUs that cannot be named yet, or at all
        self.findings: list[Finding] = []
        self.candidates: list[Candidate] = []
        self._integrity: dict[str, Integrity] = {}
        for service in asked["wanted"]["services"]:
            try:
                self.candidates.append(self._candidate(service))
            except HearthError as failure:
                self.findings.append(error("pin", f"{service['name']}: {failure}"))
        self.adopted = [
            (spec, self._matcher.adopted(AdoptedServer.of(spec, self._gpus(spec["gpus"]))))
            for spec in asked["wanted"]["adopt"]
        ]
        self.idle_gpus = self._gpus(asked["wanted"]["idle_gpus"])

    def integrity(self, candidate: Candidate) -> Integrity:
        """What was edited in its build."""
        name = candidate.build_id
        if name not in self._integrity and is_pinned(candidate.engine):
            self._integrity[name] = self._machine.builds.inspect(self._machine.layout, name)
        return self._integrity.get(name, Integrity())

    def _candidate(self, written: ServiceSpec) -> Candidate:
        machine = self._machine
        gpus = self._gpus(written["gpus"], needed=written["state"] == "started")
        engine = self._engine(written["engine"])
        build_id, build = "unresolved", None
        if is_pinned(engine):
            build_id = machine.builds.name_of(machine.layout, engine)
            build = machine.builds.status(machine.layout, build_id)
        service = spelling.spelt_for(build, written)
        if gpus != ["all"]:  # which is what is left of `all` until there is a driver
            service = {**service, "args": with_tp_size(service["args"], len(gpus))}
        found = self._checkpoints(service)
        cuda_home = None
        if service["device"] == "cuda" and "image" not in engine:
            cuda_home = machine.cuda_home(self._settings["cuda"])
        version = engine.get("version")
        if build and not version:
            version = build["version"]
        store = machine.layout.checkpoints
        sizing = cache_size.size(service, gpus, version, found, store, self._settings["checkpoint"])
        if sizing:
            service = sizing.service
        used = {role: checkpoint_of(machine, each) for role, each in found.items()}
        wanted = Identity.of(service, gpus, build_id, used, cuda_home)
        choice = self._parsers(service, wanted, build)
        if choice.flags:
            service = spelling.spelt_for(build, {**service, "args": {**service["args"], **choice.flags}})
            wanted = Identity.of(service, gpus, build_id, used, cuda_home)
        if service["cluster"] and not service["own_rendezvous_port"]:
            address = self._rendezvous(service["cluster"], wanted, build)
            service = cast(ServiceSpec, {**service, **meeting_at(address, service["cluster"], service["args"])})
            wanted = Identity.of(service, gpus, build_id, used, cuda_home)
        identity = self._matcher.ours(wanted, build)
        identity.engine.update(summarise_build(engine, build))
        candidate = Candidate(service, engine, build_id, build, found, cuda_home, identity, sizing, parsers=choice)
        if build:
            if service["state"] == "started":
                self._judge(service, build)
            candidate.objections = spelling.findings(build, written)
        return candidate

    def _checkpoints(self, service: ServiceSpec) -> dict[str, FoundCheckpoint]:
        """Its model, and any draft and adapters, by role."""
        found = {"model": self._checkpoint(service["checkpoint"])}
        if service["draft"]:
            found["draft"] = self._checkpoint(service["draft"])
        for name, spec in service["adapters"].items():
            found[ROLE + name] = self._checkpoint(spec)
        return found

    def _parsers(self, service: ServiceSpec, wanted: Identity, build: Build | None) -> Choice:
        unnamed = service.get("unnamed_parsers", [])
        pins = {**self._own_pins, **self._known}
        choice = parsers.choose(wanted, unnamed, build, pins, self._serving)
        if self._refresh and "parsers" in (choice.advice or {}):
            choice = parsers.choose(wanted, unnamed, build, {}, ())
        self.pins.update(choice.pins)
        self.kept_pins.update(dict.fromkeys(choice.kept_empty, ""))
        return choice

    def _judge(self, service: ServiceSpec, build: Build) -> None:
        """Say what the controller could not, since it did not know this build."""
        found = adapters.obstacles(service["args"], build["version"])
        self.findings += [{**each, "message": f"{service['name']}: {each['message']}"} for each in found]

    def _rendezvous(self, cluster: Cluster, wanted: Identity, build: Build | None) -> str:
        """Pin where the ranks meet. The default port is a hash, which a later collection may work out otherwise."""
        name = f"rendezvous {wanted.service} {cluster['address']}"
        kept = self._matcher.rendezvous_in_use(wanted, build)
        if kept:
            self.kept_pins[name] = kept
        self.pins[name] = self._known.get(name) or kept or cluster["address"]
        return self.pins[name]

    def _gpus(self, asked: list[int | str] | str, needed: bool = True) -> list[str]:
        if not asked:
            return []
        try:
            uuids, pins = select.pin(asked, self.facts, self.gpu_pins)
        except HearthError as failure:
            if needed:
                self.gpu_problems.append(str(failure))
            listed: list[Any] = [asked] if isinstance(asked, str) else asked
            return [self.gpu_pins.get(str(gpu), str(gpu)) for gpu in listed]
        self.gpu_pins.update(pins)
        return uuids

    def _engine(self, spec: EngineSpec) -> EngineSpec:
        if is_pinned(spec):
            return spec
        if "path" in spec:
            return self._tree(spec)
        if "image" in spec:
            key, name = "image", f"image {spec['image']}"
        else:
            key = "ref"
            name = f"git {without_login(spec['git'])} {spec.get('ref')}"
        if name not in self._known:
            pinned = self._machine.builds.pin(spec, self._machine.layout, self._settings["sglang_build"], self._refresh)
            if not is_pinned(pinned):
                return pinned  # the build resolves it, once git or the container runtime is installed
            self._known[name] = cast("dict[str, str]", pinned)[key]
        self.pins[name] = self._known[name]
        return cast(EngineSpec, {**spec, key: self._known[name]})

    def _tree(self, spec: EngineSpec) -> EngineSpec:
        """Pin a working tree for this run only, so that an edit during the run belongs to the next."""
        name = f"tree {spec['path']} {spec.get('kernels')}"
        if name not in self._known:
            pinned = self._machine.builds.pin(spec, self._machine.layout, self._settings["sglang_build"], False)
            if not is_pinned(pinned):
                return pinned
            self._known[name] = pinned["tree"]
        self.trees[name] = self._known[name]
        return {**spec, "tree": self._known[name]}

    def _checkpoint(self, asked: CheckpointSpec) -> FoundCheckpoint:
        checkpoints = self._machine.checkpoints
        store = self._machine.layout.checkpoints
        spec = asked
        if "repo" in asked:
            name = f"checkpoint {asked['repo']} {asked['revision']}"
            if name not in self._known:
                pinned = checkpoints.pin(asked, store, self._settings["checkpoint"], self._refresh)
                self._known[name] = pinned["revision"]
            if self._known[name] != asked["revision"]:
                self.pins[name] = self._known[name]
            spec = {**asked, "revision": self._known[name]}
        return {"asked": asked, "spec": spec, **checkpoints.status(spec, store)}
