"""From a service's share of the budget to the flags that keep it, for this model on this engine."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...base.progress import human_bytes
from ...model.findings import error, info, warning
from ...model.fit import Estimate
from ...model.specs import Finding, HierarchicalCache, ServiceSpec
from ..traits import Trait, sums_were_checked
from .tier import DISK_BOUND

if TYPE_CHECKING:
    from ..fit.model import Model

GB = 10**9
PAGE_SIZE = 64
_DOUBT = 0.1  # of the fit estimate's pools, unless a flag fixes them
_PAGED_HYBRIDS = ("Qwen3_5", "Qwen3Next")  # those of Trait.PAGES_HYBRIDS_UNASKED


@dataclass(frozen=True)
class Sizing:
    asked: ServiceSpec  # has a cache
    ranks: int  # on this host
    version: str | None  # of the engine; None until a git or image engine is built
    model: Model
    draft: Model  # of an empty configuration if there is none

    @property
    def service(self) -> ServiceSpec:
        """The service as it is run."""
        args, env, cache = dict(self.asked["args"]), dict(self.asked["env"]), self._share.copy()
        if "host_memory_gb" in cache:
            args["hicache-size"] = self._size
            if self.asked.get("own_hicache_size"):
                cache["host_memory_gb"] = round(self._cost(self._size), 2)
        if "disk_gb" in cache:
            if self._takes_pages:
                args.setdefault("page-size", PAGE_SIZE)
            if self._writers != self.ranks:
                env[DISK_BOUND] = f"{round(cache['disk_gb'] * 1000) // self._writers}M"
        return {**self.asked, "args": dict(sorted(args.items())), "env": env, "cache": cache}

    def findings(self, estimate: Estimate) -> list[Finding]:
        """What to tell the operator before the download. `estimate` is from fit.api."""
        found = [*self._memory(), *self._usefulness(estimate)]
        if "disk_gb" in self._share and "page-size" not in self.service["args"] and not self.model.index_bytes:
            found.append(
                warning(
                    "cache-small-pages",
                    "with these flags SGLang's pages hold one token, so the disk tier writes a file for each token. "
                    f"Set page-size: {PAGE_SIZE} if the model allows it (a hybrid needs the extra_buffer strategy), "
                    "or set `cache: {disk_gb: 0}`.",
                )
            )
        return [{**each, "message": f"Service {self.asked['name']}: {each['message']}"} for each in found]

    def _has(self, trait: Trait) -> bool:
        return trait.of(self.version)

    @property
    def _share(self) -> HierarchicalCache:
        return self.asked["cache"] or {}

    def _count(self, flag: str) -> int:
        return int(self.asked["args"].get(flag) or 1)

    @property
    def _attention_tp(self) -> int:
        replicas = self._count("dp-size" if self.asked["args"].get("enable-dp-attention") else "attn-dp-size")
        return max(1, self._count("tp-size") // replicas // self._count("attn-cp-size"))

    @property
    def _sidecars(self) -> float:
        """The index and the draft get a slot for each of the KV pool's, on top of the size. This is their share."""
        args, model = self.asked["args"], self.model
        values, layers = model.kv_values(self._attention_tp), model.kv_layers / self._count("pp-size")
        if not values or not layers:
            return 0
        # Sparse attention chooses an FP8 cache on some cards, which is the costlier case.
        index = model.index_bytes / values / (2 if args.get("kv-cache-dtype") in ("bf16", "bfloat16") else 1)
        algorithm = str(args.get("speculative-algorithm")).upper()
        mtp = algorithm in ("EAGLE", "NEXTN") and model.mtp_layers
        if mtp:
            return index + (model.mtp_layers / layers if self._has(Trait.ADDS_A_HOST_POOL_FOR_MTP) else 0)
        return index + self.draft.kv_layers * self.draft.kv_values(self._attention_tp) / (layers * values)

    @property
    def _two_pools(self) -> bool:
        """Whether recurrent states get the whole size again, instead of a part of it."""
        return self.model.hybrid and self._has(Trait.DOUBLES_A_HYBRIDS_HOST_POOL)

    def _cost(self, size: float) -> float:
        """The GB that all ranks allocate for a hicache-size."""
        return size * (1 + self._sidecars + self._two_pools) * self.ranks

    @property
    def _size(self) -> int:
        asked = int(self.asked["args"]["hicache-size"])
        if self.asked.get("own_hicache_size"):
            return asked
        return max(1, min(asked, int(self._share["host_memory_gb"] / self._cost(1))))

    def _budget_for(self, size: int) -> int:
        """The least share that gives this size. Shares are handed out in whole GB a rank."""
        return math.ceil(self._cost(size) / self.ranks) * self.ranks

    @property
    def _writers(self) -> int:
        """The ranks that write to the disk, each up to the bound. Those with a copy of an MLA cache do not."""
        if self._has(Trait.IGNORES_THE_DISK_BOUND) or self.model.hybrid or not self.model.latent:
            return self.ranks  # every rank writes its own recurrent states
        return min(self.ranks, max(1, self.ranks // self._attention_tp) * self._count("dcp-size"))

    @property
    def _takes_pages(self) -> bool:
        args = self.asked["args"]
        if self.model.index_bytes or self.asked["device"] == "cpu":
            return False  # sparse attention has its own page size
        if self._count("speculative-eagle-topk") > 1 or max(0, args.get("chunked-prefill-size", 0)) % PAGE_SIZE:
            return False
        if not self.model.hybrid:
            return True
        strategy = str(args.get("mamba-radix-cache-strategy") or args.get("mamba-scheduler-strategy") or "auto")
        if strategy == "auto":
            return self._has(Trait.PAGES_HYBRIDS_UNASKED) and self.model.architecture.startswith(_PAGED_HYBRIDS)
        return strategy.startswith("extra_buffer")

    def _memory(self) -> Iterator[Finding]:
        if "host_memory_gb" not in self._share or self._cost(1) == self.ranks:
            return
        share, cost = self._share["host_memory_gb"], self._cost(self._size)
        extras = ["as much again for recurrent states"] if self._two_pools else []
        extras += [f"{self._sidecars:.0%} more for the attention index or the draft"] if self._sidecars else []
        sums = f"SGLang allocates {' and '.join(extras)}, so hicache-size {self._size} takes {cost:.1f} GB in all."
        if self.asked.get("own_hicache_size"):
            yield info("cache-size", sums)
        elif cost > share:
            fix = f"Give it {self._budget_for(1)} GB or more, or set `cache: false`."
            report = error if sums_were_checked(self.version) else warning  # the started engine's log then decides
            yield report("cache-budget", f"{sums} No size is smaller, and its budget is {share:g} GB. {fix}")
        else:
            yield info("cache-size", f"{sums} Its budget is {share:g} GB.")

    def _usefulness(self, estimate: Estimate) -> Iterator[Finding]:
        """The host tier holds a copy of the device's cache, so only what it holds beyond that is of use."""
        args = self.asked["args"]
        if "host_memory_gb" not in self._share:
            if args.get("hicache-ratio", 2) <= 1:
                yield self._too_small(f"hicache-ratio is {args['hicache-ratio']:g}", "Raise it", certain=True)
            return
        tokens, states = estimate.get("kv_tokens") or 0, estimate.get("state_pool_bytes") or 0
        kv = tokens * (estimate.get("kv_bytes_per_token") or 0) / (1 + self._sidecars)
        device = max(kv, states) if self._two_pools else kv + states
        exact = tokens == args.get("max-total-tokens") and device == kv
        least, most = (device, device) if exact else (device * (1 - _DOUBT), device * (1 + _DOUBT))
        if self._size * GB > most:
            return
        useful = math.ceil(2 * device / GB)
        where = f"args.hicache-size to {useful}"
        if not self.asked.get("own_hicache_size"):
            where = f"its share of sglang_cache_host_memory_gb to {self._budget_for(useful)} GB"
        shrink = "max-total-tokens and max-mamba-cache-size" if self.model.hybrid else "max-total-tokens"
        yield self._too_small(
            f"each rank gets {self._size} GB of host memory for a pool of about {human_bytes(int(device))} on its card",
            f"For twice the card's pool, raise {where}. Or shrink that pool with {shrink}",
            certain=self._size * GB <= least,
        )

    def _too_small(self, sizes: str, fix: str, certain: bool) -> Finding:
        gate = self.asked["gates"].get("cache")
        gated = bool(gate and gate["blocking"] and not gate["skip"])
        fatal = self._has(Trait.NEEDS_THE_LARGER_POOL_ON_THE_HOST)
        effect = "the cache gate fails" if gated else "it adds nothing"
        if fatal:
            effect = "this SGLang does not start"
        message = (
            f"the hierarchical cache {'is' if certain else 'may be'} too small to be of use: {sizes}. "
            f"Unless the host's pool is the larger, {effect}. {fix}, or set `cache: false`."
        )
        if certain and (fatal or gated) and not self.asked["ignore_fit"] and sums_were_checked(self.version):
            return error("cache-too-small", f"{message} To try anyway, set ignore_fit: true.")
        return warning("cache-too-small", message)
