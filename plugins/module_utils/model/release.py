"""The three things that can serve: a release as it is named, the same as it is stored, and an adopted server."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, TypedDict, Union

from ..base.files import digest
from .plan import Claim
from .specs import AdoptSpec, CheckpointSpec, Cluster, HierarchicalCache, Secrets, ServiceSpec, no_secrets

# A rehearsal is a release's copy with dummy weights, and a trial is a comparison's variant.
Role = Literal["service", "rehearsal", "trial"]
# The version of what release/shield.py and build/launch.py do for safety. Raising it restarts every service.
SHIELD = 1
_LABEL = {"content": False}  # for a field that is no part of a release's content


class OwnedFile(TypedDict):
    content: str
    mode: int
    group: str | None


class BuildSummary(TypedDict, total=False):
    """What a release records of its build, so that it can be described when the build is gone."""

    build: str  # its id, which is always there
    version: str | None
    commit: str | None
    image: str | None
    path: str | None  # a working tree
    patches: list[str]  # their names
    parts: dict[str, str]  # a digest of each further input, such as the lock


class Checkpoint(TypedDict):
    spec: CheckpointSpec  # pinned
    path: str
    identity: str


@dataclass
class Identity:
    """A release of ours, as far as it is known before anything is built or written.

    A difference in any field makes another release, unless it is marked as a label. Give a new field the
    default that describes the releases which were stored without it. None of them then restarts.
    """

    id: str = field(metadata=_LABEL)
    unit: str = field(metadata=_LABEL)
    memory: int = field(metadata=_LABEL)
    recipe: str | None = field(metadata=_LABEL)
    service: str
    served_name: str
    gpus: list[str]
    cluster: Cluster | None
    args: dict[str, Any]
    env: dict[str, str]
    templates: dict[str, str]  # flag -> digest of its file
    engine: BuildSummary
    checkpoints: dict[str, Checkpoint]  # by role: model, draft, and one for each adapter
    kind: str = "chat"
    role: Role = "service"
    gpu_share: float | None = None
    cuda_home: str | None = None
    cache: HierarchicalCache | None = field(default=None, metadata=_LABEL)  # its share of the budget
    secrets: Secrets = field(default_factory=no_secrets)
    media_hosts: list[str] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)
    shield: int = 0  # for none

    @staticmethod
    def of(
        service: ServiceSpec, gpus: list[str], build: str, checkpoints: dict[str, Checkpoint], cuda_home: str | None
    ) -> Identity:
        """Its id is the one that it gets if no stored release has its content."""
        memory = service["needs"].get("host_memory_gb", 0) + (service["cache"] or {}).get("host_memory_gb", 0)
        unnamed = Identity(
            id="",
            unit="",
            memory=int(memory * 1e9),
            recipe=service["recipe"],
            service=service["name"],
            served_name=service["served_name"],
            gpus=gpus,
            cluster=service["cluster"],
            args=service["args"],
            env=service["env"],
            templates={flag: digest(file["content"]) for flag, file in service["files"].items()},
            engine={"build": build},
            checkpoints=checkpoints,
            kind=service["kind"],
            gpu_share=service["gpu_share"],
            cuda_home=cuda_home,
            cache=service["cache"],
            secrets=service["secrets"],
            media_hosts=service["media_hosts"],
            peers=service["peers"],
            shield=SHIELD,
        )
        return unnamed.named(_new_id(unnamed))

    def named(self, name: str) -> Identity:
        return replace(self, id=name, unit=f"sglang-{name}.service")

    def in_role(self, role: Role, name: str) -> Identity:
        """The role also ends the id, for whoever reads a list of units."""
        return replace(self.named(f"{name}-{role}"), role=role)


def content(release: Named) -> dict[str, Any]:
    """What two releases have in common if one can stand for the other. It holds the release's secrets."""
    kind = Identity if isinstance(release, Identity) else AdoptedServer
    found = {each.name: getattr(release, each.name) for each in fields(kind) if each.metadata != _LABEL}
    if isinstance(release, Identity):
        found["engine"] = release.engine["build"]
        found["checkpoints"] = {role: each["identity"] for role, each in release.checkpoints.items()}
        found["secrets"] = {**release.secrets["args"], **release.secrets["env"]}
    return found


def _new_id(release: Named) -> str:
    inputs = content(release)
    if inputs.get("secrets"):
        inputs["secrets"] = _stretched(json.dumps(inputs["secrets"], sort_keys=True))
    return f"{release.service}-{digest(inputs, 8)}"


@lru_cache
def _stretched(secret: str) -> str:
    """Every account can read a release's id, so trying guesses against it must be slow."""
    return hashlib.scrypt(secret.encode(), salt=b"hearth.sglang", n=2**14, r=8, p=1).hex()


def _required() -> Any:
    """In place of a default, for a field that follows some with one. Python 3.9 has no keyword-only fields."""
    raise TypeError("a field of the release is missing")


@dataclass
class StoredRelease(Identity):
    """It holds the text of every file that it needs, so a later collection runs it unchanged."""

    port: int = field(default_factory=_required)
    key: str = field(default_factory=_required)
    files: dict[str, OwnedFile] = field(default_factory=_required)  # by path
    caches: list[str] = field(default_factory=_required)
    python: list[str] = field(default_factory=_required)
    process_env: dict[str, str] = field(default_factory=_required)
    as_root: bool = field(default_factory=_required)
    gpu_names: dict[str, str] = field(default_factory=_required)
    container: str | None = None  # of an engine from an image
    runtime: str = ""
    bandwidth_limit: float | None = None
    supplied_by: str | None = None  # the collection's version, if it was one that kept no pins of what it supplied


@dataclass
class AdoptedServer:
    """A unit or a container that was there before us."""

    id: str = field(metadata=_LABEL)
    service: str
    served_name: str
    gpus: list[str] = field(metadata=_LABEL)
    unit: str | None
    container: str | None
    runtime: str
    port: int
    key_file: str | None
    kind: str = "chat"
    adopted: bool = True  # tells its record from a StoredRelease's
    cluster: ClassVar[None] = None
    gpu_share: ClassVar[None] = None
    memory: ClassVar[int] = 0
    role: ClassVar[Role] = "service"

    @staticmethod
    def of(spec: AdoptSpec, gpus: list[str]) -> AdoptedServer:
        unnamed = AdoptedServer(
            id="",
            service=spec["name"],
            served_name=spec["served_name"],
            gpus=gpus,
            unit=spec["unit"],
            container=spec["container"],
            runtime=spec["runtime"],
            port=spec["port"],
            key_file=spec["api_key_file"],
            kind=spec["kind"],
        )
        return replace(unnamed, id=_new_id(unnamed))


Release = Union[StoredRelease, AdoptedServer]  # can be started
Named = Union[Identity, AdoptedServer]  # can be planned with, whether or not it is stored


def is_follower(release: Named) -> bool:
    """A rank above 0 of a multi-node service. It serves nothing, and its health means nothing."""
    return bool(release.cluster and release.cluster["rank"])


def is_rehearsal(release: Named) -> bool:
    return release.role == "rehearsal"


def is_trial(release: Named) -> bool:
    return release.role == "trial"


def has_no_callers(release: Named) -> bool:
    """No generation holds it, and nothing is ever routed to it."""
    return release.role != "service"


def url_of(release: Release) -> str:
    return f"http://127.0.0.1:{release.port}"


def claim_of(release: Named) -> Claim:
    shares = dict.fromkeys(release.gpus, release.gpu_share) if release.gpu_share else {}
    exclusive = set(release.gpus) - shares.keys()
    if isinstance(release, (StoredRelease, AdoptedServer)):
        exclusive.add(f"port {release.port}")
    if release.cluster:
        exclusive.add(f"rendezvous {release.cluster['address']}")
    return Claim(frozenset(exclusive), release.memory, shares, release.service)
