"""The three things that can serve: a release as it is named, the same as it is stored, and an adopted server."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, TypedDict, Union

from ..base.files import digest
from .plan import Claim
from .specs import AdoptSpec, CheckpointSpec, Cluster, HierarchicalCache, Secrets, ServiceSpec

REHEARSAL = "-rehearsal"  # ends the id of a release's copy with dummy weights
TRIAL = "-trial"  # ends the id of a comparison's variant
# The version of what release/shield.py and engine/launch.py do for safety. Raising it restarts every service.
SHIELD = 1


class OwnedFile(TypedDict):
    content: str
    mode: int
    group: str | None


class Checkpoint(TypedDict):
    spec: CheckpointSpec  # pinned
    path: str
    identity: str


@dataclass
class Identity:
    """A release of ours, as far as it is known before anything is built or written."""

    id: str
    service: str
    served_name: str
    gpus: list[str]
    gpu_share: float | None
    cluster: Cluster | None
    args: dict[str, Any]
    env: dict[str, str]
    templates: dict[str, str]  # flag -> digest of its file
    unit: str
    memory: int
    cache: HierarchicalCache | None  # its share of the budget
    peer: str | None
    recipe: str | None
    kind: str
    engine: dict[str, Any]  # build; once stored, also version, commit, image and patches
    checkpoints: dict[str, Checkpoint]  # by role: model, draft, and one for each adapter
    secrets: Secrets
    switched_off: list[str]
    media_hosts: list[str]
    peers: list[str]
    shield: int  # 0 for none

    @staticmethod
    def of(
        service: ServiceSpec, gpus: list[str], build: str, checkpoints: dict[str, Checkpoint], cuda_home: str | None
    ) -> Identity:
        named: dict[str, Any] = {
            "service": service["name"],
            "served_name": service["served_name"],
            "gpus": gpus,
            "cluster": service["cluster"],
            "args": service["args"],
            "env": service["env"],
            "templates": {flag: digest(file["content"]) for flag, file in service["files"].items()},
            "switched_off": service["switched_off"],
            "media_hosts": service["media_hosts"],
            "peers": service["peers"],
            "shield": SHIELD,
        }
        # Whatever is added to this digest restarts every service on every host.
        inputs: list[Any] = [named, build, {role: each["identity"] for role, each in checkpoints.items()}, cuda_home]
        secret = json.dumps([service["secrets"]["args"], service["secrets"]["env"]], sort_keys=True)
        inputs += [service["kind"], service["gpu_share"], service["secrets"]["texts"] and _stretched(secret)]
        name = f"{service['name']}-{digest(inputs, 8)}"
        memory = service["needs"].get("host_memory_gb", 0) + (service["cache"] or {}).get("host_memory_gb", 0)
        return Identity(
            **named,
            id=name,
            gpu_share=service["gpu_share"],
            secrets=service["secrets"],
            unit=f"sglang-{name}.service",
            memory=int(memory * 1e9),
            cache=service["cache"],
            peer=service["peer"],
            recipe=service["recipe"],
            kind=service["kind"],
            engine={"build": build},
            checkpoints=checkpoints,
        )


@lru_cache
def _stretched(secret: str) -> str:
    """Every account can read a release's id, so trying guesses against it must be slow."""
    return hashlib.scrypt(secret.encode(), salt=b"hearth.sglang", n=2**14, r=8, p=1).hex()


@dataclass
class StoredRelease(Identity):
    """It holds the text of every file that it needs, so a later collection runs it unchanged."""

    port: int
    key: str
    files: dict[str, OwnedFile]  # by path
    caches: list[str]
    python: list[str]
    process_env: dict[str, str]
    as_root: bool
    gpu_names: dict[str, str]
    container: str | None = None  # of an engine from an image
    runtime: str = ""
    bandwidth_limit: float | None = None


@dataclass
class AdoptedServer:
    """A unit or a container that was there before us."""

    id: str
    service: str
    served_name: str
    gpus: list[str]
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

    @staticmethod
    def of(spec: AdoptSpec, gpus: list[str]) -> AdoptedServer:
        named: dict[str, Any] = {
            "service": spec["name"],
            "adopted": True,
            "unit": spec["unit"],
            "container": spec["container"],
            "runtime": spec["runtime"],
            "port": spec["port"],
            "key_file": spec["api_key_file"],
            "served_name": spec["served_name"],
        }
        named.update({} if spec["kind"] == "chat" else {"kind": spec["kind"]})
        return AdoptedServer(**named, id=f"{spec['name']}-{digest(named, 8)}", gpus=gpus)


Release = Union[StoredRelease, AdoptedServer]  # can be started
Named = Union[Identity, AdoptedServer]  # can be planned with, whether or not it is stored


def is_follower(release: Named) -> bool:
    """A rank above 0 of a multi-node service. It serves nothing, and its health means nothing."""
    return bool(release.cluster and release.cluster["rank"])


def is_rehearsal(release: Named) -> bool:
    return release.id.endswith(REHEARSAL)


def is_trial(release: Named) -> bool:
    return release.id.endswith(TRIAL)


def has_no_callers(release: Named) -> bool:
    """No generation holds it, and nothing is ever routed to it."""
    return is_rehearsal(release) or is_trial(release)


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
