"""The JSON shapes that the controller hands to the host. They hold no controller paths."""

from __future__ import annotations

from typing import Any, TypedDict

KINDS = ("chat", "embedding", "rerank")


class TextFile(TypedDict):
    name: str
    content: str


class EngineSpec(TypedDict, total=False):
    """Exactly one of `version`, `git`, `path` and `image` is set."""

    version: str  # a wheel version
    git: str  # a repository's URL, or a path on the host
    ref: str  # branch, tag, commit or pull/N; a full commit once pinned
    path: str  # a working tree on the host
    tree: str  # the hash of its content, once pinned
    image: str  # name:tag, or name@sha256:... once pinned
    runtime: str  # podman or docker
    kernels: str  # prebuilt or compiled
    python: str  # a minor version, or an interpreter's path on the host
    lock: str  # the text of a requirements file that pins the whole environment
    packages: list[str]  # further requirements
    patches: list[TextFile]  # applied in order


class CheckpointSpec(TypedDict, total=False):
    """Either `repo` and `revision`, or `path`."""

    repo: str
    revision: str  # branch, tag or commit; a full commit once pinned
    path: str  # a folder on the host that the user brought
    adapter: bool  # a LoRA adapter, not a whole model


class Needs(TypedDict, total=False):
    """What the hardware must offer."""

    compute_capability: str  # the least, as "8.9"
    gpu_memory_gb: float  # per card
    host_memory_gb: float  # without the hierarchical cache
    shared_memory_gb: float
    quantization: str  # of the checkpoint: fp8, nvfp4, int4, ...


class HierarchicalCache(TypedDict, total=False):
    """This service's share of the host's budget. `args` has its flags, which the host then fits to the model."""

    host_memory_gb: float  # over all ranks on this host
    disk_gb: float  # over all ranks on this host; absent without a disk tier


class Cluster(TypedDict):
    """This host's part in one model across several hosts."""

    hosts: list[str]  # inventory names, in rank order
    rank: int
    address: str  # HOST:PORT of rank 0's rendezvous


def rendezvous(address: str) -> tuple[str, int]:
    host, _colon, port = address.rpartition(":")
    return host.strip("[]"), int(port)


class Secrets(TypedDict):
    """The real values of the flags and variables that are masked everywhere else."""

    args: dict[str, Any]
    env: dict[str, str]
    texts: list[str]  # those values and their telling parts, which nothing may print


def no_secrets() -> Secrets:
    return Secrets(args={}, env={}, texts=[])


class ServiceSpec(TypedDict):
    """One service, with its recipe laid under it and every value in one canonical form."""

    name: str
    recipe: str | None
    kind: str  # one of KINDS
    aliases: list[str]
    served_name: str
    device: str  # cuda or cpu
    gpus: list[int | str] | str  # indexes and UUIDs, or "all"; [] on a CPU
    gpu_share: float | None  # of each of its cards; None for all of each
    engine: EngineSpec
    checkpoint: CheckpointSpec
    draft: CheckpointSpec | None
    adapters: dict[str, CheckpointSpec]  # by name; `aliases` has these names too
    args: dict[str, Any]  # as written: flag without dashes -> boolean, scalar, list (several words) or dict (JSON)
    unnamed_parsers: list[str]  # the flags that no layer sets or takes out, so that the host chooses their values
    files: dict[str, TextFile]  # flag -> a file whose path on the host becomes the flag's value
    env: dict[str, str]
    carried_env: list[str]  # those that a recipe set for another engine; a build that has removed one goes without
    secrets: Secrets
    media_hosts: list[str]  # the private names and networks from which a caller's URL may fetch
    needs: Needs
    cache: HierarchicalCache | None
    own_hicache_size: bool  # the flag was given with no budget, so it stays as it is
    cluster: Cluster | None
    own_rendezvous_port: bool  # the inventory gives it, so it is no default of ours
    peers: list[str]  # the address of each host of a cluster, in rank order
    resolved: dict[str, Any]  # values that the running engine must report
    gates: dict[str, dict[str, Any]]  # gate -> its options, in the order in which they run
    state: str  # started or stopped
    allow_downtime: bool
    ignore_fit: bool
    standby: bool  # the release that a promotion replaces waits for a rollback


class AdoptSpec(TypedDict):
    """A server that was there before us."""

    name: str
    unit: str | None  # exactly one of unit and container
    container: str | None
    runtime: str  # podman or docker
    port: int  # reachable on loopback
    served_name: str
    aliases: list[str]
    gpus: list[int | str] | str
    api_key_file: str | None
    kind: str


class Wanted(TypedDict):
    services: list[ServiceSpec]  # sorted by name
    adopt: list[AdoptSpec]
    idle_gpus: list[int | str]
    notes: list[str]  # warnings for a person
    supplied: dict[str, str]  # the collection's texts that went into the services, by the name of their pin
    supply_notes: list[str]  # what the pins hold back, and the safety fixes that they cannot


class Finding(TypedDict):
    """One result of a check made before anything changes."""

    level: str  # error stops the run; warning and info do not
    code: str  # stable, as "gpu-held"
    message: str  # the cause and the fix
