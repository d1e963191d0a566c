"""The hierarchical KV cache: one budget for the host, divided among services and then among their ranks.

What depends on the model's shape is left to the host: see module_utils/sglang/hicache.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import HierarchicalCache, ServiceSpec
from ...module_utils.sglang.hicache import tier
from ...module_utils.sglang.reserved import TP
from . import values
from .layers import Layer, overlay
from .placement import local_ranks
from .problems import Problems

BUDGETS = {"host_memory_gb": "sglang_cache_host_memory_gb", "disk_gb": "sglang_cache_disk_gb"}


@dataclass
class Claim:
    """A service that uses the cache, with the shares that it fixes itself."""

    service: ServiceSpec
    shares: dict[str, float]
    problems: Problems


def request(layers: Sequence[Layer]) -> dict[str, float] | bool | None:
    """The service's own shares; False if it declines the cache; None if it does not say."""
    asked: dict[str, float] | bool | None = None
    for layer in layers:
        written = layer.data.get("cache")
        if "cache" in layer.data and not isinstance(written, dict):
            with layer.problems.at("cache"):
                wanted = written is not None and values.boolean(written)
                asked = (asked or {}) if wanted else False
        elif isinstance(written, dict):
            asked = dict(asked) if isinstance(asked, dict) else {}
            overlay(asked, layer, "cache", dict.fromkeys(BUDGETS, values.gigabytes))
    return asked


def restore_radix_cache(layers: Sequence[Layer], service: ServiceSpec) -> None:
    """Asking for the cache outranks a `disable-radix-cache` that is only inherited."""
    for layer in reversed(layers):
        if tier.NO_PREFIX_CACHE in layer.data["args"]:
            return
        if "cache" in layer.data:
            service["args"].pop(tier.NO_PREFIX_CACHE, None)
            return


def divide(claims: Sequence[Claim], budgets: dict[str, float], problems: Problems) -> None:
    """Fixed shares come first; the other services split what is left equally."""
    for claim in claims:
        with claim.problems.at("cache"):
            _take_size_flags(claim, budgets)
    for key, budget in budgets.items():
        fixed = sum(claim.shares.get(key, 0) for claim in claims)
        sharing = [claim for claim in claims if key not in claim.shares]
        if not claims:
            problems.note(BUDGETS[key], "No service uses the hierarchical cache, so this has no effect.")
        elif fixed > budget:
            message = f"It is {budget:g} GB, and the services' own cache.{key} come to {fixed:g} GB. Raise it."
            problems.error(BUDGETS[key], message)
        for claim in sharing:
            claim.shares[key] = max(0, budget - fixed) / len(sharing)
    for claim in claims:
        with claim.problems.at("cache"):
            claim.service["cache"] = _set_flags(claim)


def _ranks(claim: Claim) -> int:
    ranks = local_ranks(claim.service)
    if ranks is None:
        raise HearthError(f"The cache is sized for each rank, and their number is open. List the gpus, or set {TP}.")
    return ranks


def _take_size_flags(claim: Claim, budgets: dict[str, float]) -> None:
    args = claim.service["args"]
    if tier.RATIO in args and "host_memory_gb" in {**budgets, **claim.shares}:
        raise HearthError(f"args.{tier.RATIO} would have no effect beside a size in GB. Remove one of the two.")
    if args.get(tier.SIZE):
        total = args[tier.SIZE] * _ranks(claim)
        claim.service["own_hicache_size"] = "host_memory_gb" not in {**budgets, **claim.shares}
        if claim.shares.setdefault("host_memory_gb", total) < total:
            raise HearthError(f"args.{tier.SIZE} comes to {total} GB over all ranks, above host_memory_gb. Lower it.")


def _set_flags(claim: Claim) -> HierarchicalCache:
    service, shares = claim.service, claim.shares
    args: dict[str, Any] = service["args"]
    cache: HierarchicalCache = {}
    args[tier.SWITCH] = True
    if args.get(tier.NO_PREFIX_CACHE):
        raise HearthError("It extends the radix cache, which args turn off. Set `cache: false`, or remove that flag.")
    if service["device"] == "cpu":
        claim.problems.note("cache", "SGLang registers this cache through CUDA, so on a CPU it is unlikely to start.")
    if "host_memory_gb" in shares:
        ranks = _ranks(claim)
        each = int(shares["host_memory_gb"] // ranks)
        args[tier.SIZE] = args.get(tier.SIZE) or each
        if each < 1:
            raise HearthError(
                f"Its share of host memory is {shares['host_memory_gb']:g} GB, and its {ranks} rank(s) need 1 GB each. "
                f"Raise {BUDGETS['host_memory_gb']}, or set `cache: false`."
            )
        cache["host_memory_gb"] = each * ranks
    else:
        claim.problems.note(
            "cache", f"SGLang sizes the host cache itself, unchecked against RAM. Set {BUDGETS['host_memory_gb']}."
        )
    if shares.get("disk_gb"):
        tier.put_on_disk(args)
    if tier.is_on_disk(args):
        megabytes = int(shares.get("disk_gb", 0) * 1000 // _ranks(claim))
        if megabytes < 1 or tier.DISK_BOUND in service["env"]:
            raise HearthError(f"The disk tier takes its size bound from {BUDGETS['disk_gb']} alone. Set it there.")
        service["env"][tier.DISK_BOUND] = f"{megabytes}M"
        cache["disk_gb"] = values.number(megabytes * _ranks(claim) / 1000)
    return cache
