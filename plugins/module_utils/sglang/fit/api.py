"""Will it fit? A sum made from config.json and the file list, before anything is downloaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.fit import Estimate, Figures
from ...model.gpus import Card
from ...model.specs import Finding, ServiceSpec
from ..traits import SUMS_CHECKED, Trait, sums_were_checked
from . import kv, limits, verdict, weights
from .budget import Budget
from .flags import Flags
from .limits import LONGER_CONTEXT, Problem
from .model import Model

__all__ = ["LONGER_CONTEXT", "estimate"]

_LATE_SIZING = "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING"


def estimate(
    service: ServiceSpec,
    described: Mapping[str, Any],
    gpus: Sequence[Card],
    draft_described: Mapping[str, Any] | None = None,
) -> Estimate:
    """Work out the memory that a service needs on `gpus`, which are its cards on this host."""
    try:
        return _Sum(service, described, gpus, draft_described).result()
    except HearthError as error:
        raise HearthError(f"Service {service['name']}: {error}") from None


class _Sum:
    def __init__(
        self,
        service: ServiceSpec,
        described: Mapping[str, Any],
        gpus: Sequence[Card],
        draft: Mapping[str, Any] | None,
    ) -> None:
        self.service, self.gpus, self.env = service, gpus, service.get("env") or {}
        engine = service.get("engine") or {}
        self.version = engine.get("version") or engine.get("ref")
        self.flags = Flags(service["args"], early=Trait.SHARES_OUT_A_CARD_THE_EARLY_WAY.of(self.version))
        self.model = Model(self.flags.overridden(described["config"]), described)
        self.draft = Model(draft["config"], draft) if draft else None
        self.context = self.flags.count("context-length") or self.model.native_context
        self.card = min((gpu.get("memory_total") or 0 for gpu in gpus), default=0)
        self.share = service.get("gpu_share")
        known: list[Any] = [gpu["compute_capability"] for gpu in gpus if gpu.get("compute_capability")]
        self.capability = min(map(float, known or [(service.get("needs") or {}).get("compute_capability") or 0]))
        self.unit = "rank" if service.get("device") == "cpu" else "GPU"
        self.problems = list(limits.of_format(described, self.flags))
        self.lines: list[str] = []
        self.figures = Figures(
            weights_per_gpu=0,
            kv_bytes_per_token=None,
            kv_tokens=None,
            kv_pool_bytes=None,
            state_pool_bytes=None,
            memory_fraction=None,
        )

    def result(self) -> Estimate:
        if self.unit == "GPU":  # on a CPU, SGLang pads the heads
            self.problems += limits.of_splitting(self.model, self.flags)
        self.problems += limits.of_context(self.model, self.context, self.env)
        loaded = self.weights()
        if reason := self.mystery():
            self.show("KV pool", "not estimated")
            self.problems.append(Problem("fit-unknown", f"its memory is not estimated, since {reason}."))
            if self.card and not self.flags.moves_weights:
                self.problems += verdict.of_weights_alone(self.model, self.flags, loaded, self.card, self.share)
        else:
            self.pools()
        limit = self.bandwidth_limit()
        findings = [self.finding(problem) for problem in self.problems]
        return {**self.figures, "findings": findings, "lines": self.lines, "bandwidth_limit": limit}

    def finding(self, problem: Problem) -> Finding:
        stops = problem.certain and not self.service.get("ignore_fit")
        override = " To try anyway, set ignore_fit: true." if stops else ""
        message = f"Service {self.service['name']}: {problem.message}{override}"
        return {"level": "error" if stops else "warning", "code": problem.code, "message": message}

    def show(self, label: str, text: str) -> None:
        self.lines.append(f"{label:<14}{text}")

    def mystery(self) -> str | None:
        late = _LATE_SIZING if str(self.env.get(_LATE_SIZING)).lower() in ("1", "true") else None
        if setting := self.flags.moves_weights or self.flags.unknown or late:
            return f"the estimate does not know what {setting} does to it"
        if self.draft and not (self.draft.depth and self.draft.head_dim):
            return "the draft's config.json does not give the attention's shape"
        if self.flags.drafts and not self.draft and not self.model.mtp_layers and not self.model.mystery:
            return "config.json does not give the layers that speculation would use"
        return self.model.mystery

    def weights(self) -> int:
        flags = self.flags
        total = weights.of_model(self.model, flags, self.capability).likely
        working = f"{human_bytes(self.model.file_bytes)} of files, TP {flags.tp}"
        working += f", PP {flags.pp}" if flags.pp > 1 else ""
        if draft := weights.of_draft(self.model, self.draft, flags).likely:
            total += draft
            working += f"; {human_bytes(draft)} for the draft{', outside the budget' if flags.early else ''}"
        amount = "not estimated" if flags.moves_weights else f"{human_bytes(total)} a {self.unit}"
        self.show("weights", f"{amount} ({working})")
        self.figures["weights_per_gpu"] = total
        return total

    def pools(self) -> None:
        token = kv.cost(self.model, self.draft, self.flags, self.capability, self.card)
        self.figures["kv_bytes_per_token"] = token.bytes
        self.show("KV per token", f"{token.bytes:,} B a {self.unit}, {token.working}")
        if self.context:
            native = self.model.native_context
            beyond = f", beyond the model's own {native:,}" if 0 < native < self.context else ""
            self.show("one context", f"{human_bytes(self.context * token.bytes)} ({self.context:,} tokens{beyond})")
        tokens = self.share_out() if self.card else self.flags.count("max-total-tokens")
        if tokens is not None:
            size = tokens * token.bytes + token.fixed
            self.figures.update({"kv_tokens": tokens, "kv_pool_bytes": size})
            capped = " (max-total-tokens)" if tokens == self.flags.count("max-total-tokens") else ""
            self.show("KV pool", f"{human_bytes(size)}, which is {tokens:,} tokens{capped}")
            self.problems += verdict.of_pool(tokens, self.context, self.flags, self.share)

    def share_out(self) -> int:
        """Divide the smallest card, and return the tokens of the KV pool."""
        budget = Budget(self.model, self.draft, self.flags, self.capability, self.card, self.share)
        pools, checked = budget.likely, sums_were_checked(self.version)
        version = SUMS_CHECKED[0 if self.flags.early else -1]
        source = "mem-fraction-static" if self.flags.on("mem-fraction-static") else "SGLang's default"
        whole = human_bytes(self.card)
        if self.share:
            source, whole = source.replace("SGLang's", "the"), f"a gpu_share of {self.share:g} of {whole}"
        self.show(
            "budget",
            f"{human_bytes(budget.bytes)} ({budget.fraction:.3g}, {source}, of the {human_bytes(budget.free)} that are "
            f"free of {whole}), shared out as by SGLang {version}",
        )
        if not checked:
            self.show("", "This engine may differ from that version, so its pools refuse nothing.")
        if any(gpu.get("unified") for gpu in self.gpus):
            self.show("", "The host shares this memory, so the pools will be smaller by what it uses.")
        if states := pools.states:
            drafts = f"; {states.speculative} more for speculation" if states.speculative else ""
            working = f"{states.slots} slots x {states.slot / 1e6:.1f} MB, for {states.requests} running{drafts}"
            self.show("state pool", f"{human_bytes(states.bytes)} ({working})")
        self.figures["memory_fraction"] = budget.fraction
        self.figures["state_pool_bytes"] = states.slot * states.slots if states else 0
        self.problems += verdict.of_memory(budget, checked)
        return pools.tokens if pools.starts else 0

    def bandwidth_limit(self) -> float | None:
        bandwidth = min((gpu.get("bandwidth") or 0 for gpu in self.gpus), default=0)
        active = weights.active_bytes(self.model, self.flags)
        if not bandwidth or not active or self.flags.moves_weights:
            return None
        # Tensor-parallel ranks read at the same time; pipeline stages take turns.
        limit = bandwidth * self.flags.tp / active
        self.show(
            "decode limit",
            f"{limit:,.0f} tok/s for one stream without speculation "
            f"({self.flags.tp} x {human_bytes(bandwidth)}/s over {human_bytes(active)} read for each token)",
        )
        return limit
