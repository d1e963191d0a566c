"""One entry of `sglang_services`, with its recipe laid under it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ...module_utils.base.errors import HearthError
from ...module_utils.base.files import digest
from ...module_utils.model.specs import CheckpointSpec, Needs, ServiceSpec, no_secrets
from ...module_utils.sglang import reserved
from ...module_utils.sglang.resolved.settings import SETTINGS
from ...module_utils.sglang.sleep import FLAGS as STANDBY_FLAGS
from . import (
    arguments,
    checkpoints,
    engines,
    environment,
    exposure,
    hub_flags,
    kinds,
    names,
    placement,
    recipes,
    values,
)
from .flag_check import FlagCheck
from .layers import HINTS, SERVICE_KEYS, Layer, overlay, topmost
from .problems import Problems
from .supply import Supply


def _capability(value: Any) -> str:
    capability = values.matching(value, r"[1-9][0-9]?(\.[0-9])?", "Write it as nvidia-smi does: 8.9 or 12.0.")
    return f"{float(capability):.1f}"


NEEDS: dict[str, Callable[[Any], Any]] = {
    "compute_capability": _capability,
    "gpu_memory_gb": values.gigabytes,
    "host_memory_gb": values.gigabytes,
    "shared_memory_gb": values.gigabytes,
    "quantization": lambda value: values.text(value).lower(),
}


@dataclass(frozen=True)
class Site:
    """What resolving needs to know beyond the variables."""

    host: str = ""
    folders: Sequence[Path] = ()  # the inventory's and the playbook's
    address_of: Callable[[str], str | None] = lambda host: None  # None for a host that the inventory lacks
    pinned: Mapping[str, str] = field(default_factory=dict)  # what its services keep of the collection's supplies


def stack(
    name: str, entry: dict[str, Any], site: Site, search: Sequence[Path], problems: Problems
) -> list[Layer] | None:
    """The service's layers; None if its recipe cannot be read, which would make every other complaint noise."""
    supply = Supply(name, site.pinned)
    own = Layer(values.fields(entry, SERVICE_KEYS, problems, hints=HINTS), site.folders, problems, supply=supply)
    layers = None
    with problems.at("recipe"):
        recipe = own.data.get("recipe")
        below = [] if recipe is None else recipes.chain(values.text(recipe), search, site.folders, problems, supply)
        layers = [*below, own]
    arguments.spell(layers or [own])
    return layers


def build(name: str, layers: list[Layer], nodes: list[str], site: Site) -> tuple[ServiceSpec, FlagCheck]:
    """Everything but the cache, which depends on the other services, and the gates, which depend on the cache."""
    own, problems = layers[-1].data, layers[-1].problems
    checkpoint = checkpoints.checkpoint(layers)
    if checkpoint is None and not (layers[-1].pasted and problems.errors):  # it may be in what could not be read
        problems.error("model", "It is missing. Give a `recipe`, or a `model`: org/name or a folder on the host.")
    engine, host_only = engines.merge(layers)
    check = FlagCheck(engine, host_only)
    args, files = arguments.merge(layers, check)
    env = environment.merge(layers)
    device = topmost(layers, "device", _device, "cuda")
    spec: ServiceSpec = {
        "name": name,
        "recipe": None if own.get("recipe") is None else recipes.recipe_name(values.text(own["recipe"])),
        "kind": kinds.settle(layers, args),
        "aliases": topmost(layers, "aliases", names.alias_list, [name]),
        "served_name": topmost(layers, "served_name", _served_name, _default_served_name(checkpoint or {}, name)),
        "device": device,
        "gpus": _gpus(own, device, problems),
        "gpu_share": topmost(layers, "gpu_share", placement.share),
        "engine": engine,
        "checkpoint": checkpoint or {},
        "draft": checkpoints.draft(layers),
        "adapters": checkpoints.adapters(layers),
        "args": args,
        "unnamed_parsers": _unnamed_parsers(layers),
        "files": files,
        "env": env,
        "carried_env": environment.carried(layers, env),
        "secrets": no_secrets(),
        "media_hosts": exposure.media_hosts(layers, args),
        "needs": cast(Needs, _needs(layers)),
        "cache": None,
        "cluster": None,
        "own_rendezvous_port": own.get("rendezvous_port") is not None,
        "peers": [],
        "resolved": _resolved(layers),
        "gates": {},
        "state": topmost(layers, "state", lambda value: values.choice(value, ("started", "stopped")), "started"),
        "allow_downtime": topmost(layers, "allow_downtime", values.boolean, False),
        "own_hicache_size": False,
        "ignore_fit": topmost(layers, "ignore_fit", values.boolean, False),
        "standby": topmost(layers, "standby", values.boolean, False),
    }
    hub_flags.settle(spec, problems)
    exposure.settle_trust(spec, layers)
    if spec["gpu_share"] and device == "cpu":
        problems.error("gpu_share", "This service runs on the CPU. Remove gpu_share, or set `device: cuda`.")
    elif spec["gpu_share"] and len(nodes) > 1:
        problems.error("gpu_share", "A model across several hosts takes whole cards. Remove gpu_share, or nodes.")
    if device == "cpu":
        args[reserved.DEVICE] = "cpu"
    elif spec["standby"] and len(nodes) < 2 and not spec["gpu_share"]:
        args.update(dict.fromkeys(STANDBY_FLAGS, True))
        if "expandable_segments:True" in spec["env"].get("PYTORCH_CUDA_ALLOC_CONF", ""):
            problems.error("standby", "SGLang cannot have it with expandable_segments in env. Remove one of the two.")
    if spec["draft"] and reserved.SPECULATION not in args:
        problems.error("draft", f"Nothing would use it. Set args.{reserved.SPECULATION}, or write `draft: null`.")
    placement.settle_parallelism(args, spec["gpus"], max(1, len(nodes)), problems)
    if len(nodes) > 1:
        # Every node works out the same port, and a changed service gets another, so that both can run at once.
        default = 20000 + int(digest([name, engine, checkpoint, args]), 16) % 500 * 20
        port = topmost(layers, "rendezvous_port", lambda value: values.whole(value, 1024, 65000), default)
        with problems.at("nodes"):
            cluster = spec["cluster"] = placement.cluster(nodes, site.host, port, site.address_of)
            spec["peers"] = [str(site.address_of(node)) for node in nodes]
            args.update(zip(reserved.NODES, (len(nodes), cluster["rank"], cluster["address"])))
    return spec, check


def _unnamed_parsers(layers: Sequence[Layer]) -> list[str]:
    """One that a layer sets to null is named too: the service is to have none."""
    return [flag for flag in reserved.PARSERS if not any(flag in layer.data["args"] for layer in layers)]


def _device(value: Any) -> str:
    return values.choice(value, ("cuda", "cpu", "gpu")).replace("gpu", "cuda")


def _gpus(own: dict[str, Any], device: str, problems: Problems) -> placement.Gpus:
    with problems.at("gpus"):
        if "gpus" not in own:
            return "all" if device == "cuda" else []
        cards = placement.gpus(own["gpus"])
        if device == "cpu" and cards:
            raise HearthError("This service runs on the CPU. Remove gpus, or set `device: cuda`.")
        if device == "cuda" and not cards:
            raise HearthError("It is empty. List the GPUs, write all, or set `device: cpu`.")
        return cards
    return []


def _served_name(value: Any) -> str:
    name = names.served_name(value)
    if ":" in name:
        raise HearthError("SGLang reads what follows a colon as a LoRA adapter. Use this name as an alias instead.")
    return name


def _default_served_name(checkpoint: CheckpointSpec, name: str) -> str:
    folder = re.sub(r"[^A-Za-z0-9._-]+", "-", posixpath.basename(checkpoint.get("path", ""))).strip("._-")
    return checkpoint.get("repo") or folder or name


def _needs(layers: Sequence[Layer]) -> dict[str, Any]:
    needs: dict[str, Any] = {}
    for layer in layers:
        overlay(needs, layer, "needs", NEEDS)
    return dict(sorted(needs.items()))


def _resolved(layers: Sequence[Layer]) -> dict[str, Any]:
    """A layer that sets a flag has chosen its value, so a requirement from below lapses."""
    required: dict[str, Any] = {}
    for layer in layers:
        for flag in layer.data["args"]:
            required.pop(values.snake(flag), None)
        overlay(required, layer, "resolved", dict.fromkeys(SETTINGS, values.loose))
    return dict(sorted(required.items()))
