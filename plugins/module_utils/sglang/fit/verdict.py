"""From the sums to what the operator is told. A problem is certain only if it holds with every doubt in its favour."""

from __future__ import annotations

from collections.abc import Iterator

from ...base.progress import human_bytes
from ..share import DEFAULT_FRACTION, usable
from .budget import Budget, Pools
from .flags import Flags
from .limits import Problem
from .model import Model
from .states import slots_per_request

_SURELY_LOADED = 0.92  # of the files of a model that is not understood
_OFFLOADED_BY_DEFAULT = ("ple_", "engram", "ngram")  # tables that SGLang may keep in host memory unasked
_MORE = "use more GPUs or a quantized checkpoint"


def of_memory(budget: Budget, checked: bool) -> Iterator[Problem]:
    """`checked` says that the engine is known to share out a card so. If not, only its weights can be held to it."""
    pools = budget.likely
    if not pools.starts:
        code, cause, fixes = _shortage(budget, pools)
        fix = ", or ".join(fixes)
        too_heavy = budget.weights.least > _most_for_weights(budget.flags, budget.card, budget.share)
        certain = not budget.at_best.starts and (checked or too_heavy)
        yield Problem(code, f"{cause} {fix[0].upper()}{fix[1:]}.", certain)
    elif not budget.at_worst.starts:
        _code, _cause, fixes = _shortage(budget, budget.at_worst)
        yield Problem("fit-tight", f"it fits by less than the estimate's error. If it does not, {', or '.join(fixes)}.")


def _shortage(budget: Budget, pools: Pools) -> tuple[str, str, list[str]]:
    flags, states = budget.flags, pools.states
    loaded = budget.weights.likely + (0 if flags.early else budget.draft.likely)
    higher = ["raise mem-fraction-static"] if budget.fraction < 0.95 and loaded < 0.95 * budget.free else []
    higher[:0] = ["raise gpu_share"] if budget.share else []
    of_share = f" of its gpu_share, {budget.share:g}" if budget.share else ""
    allowed = f"SGLang may use {human_bytes(budget.bytes)} of each GPU (a fraction of {budget.fraction:.3g}{of_share})"
    if not pools.tokens:
        held, fixes = f"the weights take about {human_bytes(loaded)}", [*higher, _MORE]
        if states and loaded < budget.bytes:
            held += f" and recurrent states {human_bytes(states.bytes)}"
            fixes[:0] = ["lower max-running-requests"] if states.speculative or flags.on("disable-radix-cache") else []
            fixes[:0] = ["lower max-mamba-cache-size"] if flags.on("max-mamba-cache-size") else []
        return "fit-weights", f"{held}, and {allowed}. That leaves nothing for the KV cache.", fixes
    if states and not states.requests:
        each = slots_per_request(budget.model, flags)
        cause = f"the state pool has {states.slots} slots, and one running request takes {each}."
        fixes = ["raise max-mamba-cache-size"] if flags.on("max-mamba-cache-size") else [*higher, _MORE]
        return "fit-states", cause, [*fixes, "set disable-radix-cache"]
    cause = f"{allowed}, and what it loads beyond that, such as a draft model, does not fit into the rest."
    return "fit-spare", cause, ["lower mem-fraction-static"]


def of_pool(tokens: int, context: int, flags: Flags, share: float | None = None) -> Iterator[Problem]:
    if 0 < tokens < context:
        knob = "gpu_share" if share else "mem-fraction-static"
        fix = f"Lower context-length, use kv-cache-dtype fp8_e4m3, raise {knob}, or add GPUs."
        if tokens == flags.count("max-total-tokens"):
            fix = "Raise max-total-tokens, or lower context-length."
        yield Problem(
            "fit-context",
            f"the KV pool will hold about {tokens:,} tokens, less than one context of {context:,}. "
            f"Longer prompts would be refused. {fix}",
        )


def _most_for_weights(flags: Flags, card: int, share: float | None) -> float:
    """Whatever SGLang reserves, and whichever fraction it chooses."""
    fraction = flags.number("mem-fraction-static")
    if share:
        return usable(card, flags.tp > 1, share) * (fraction or DEFAULT_FRACTION)
    return card * (fraction or 1)


def of_weights_alone(
    model: Model, flags: Flags, weights: int, card: int, share: float | None = None
) -> Iterator[Problem]:
    """All that can be said when the pools cannot be worked out."""
    most = _most_for_weights(flags, card, share)
    fix = "Raise gpu_share, or use" if share else "Use"
    if weights > most:
        stays = not any(str(key).startswith(_OFFLOADED_BY_DEFAULT) for key in model.text)
        yield Problem(
            "fit-weights",
            f"the weights take about {human_bytes(weights)} of each GPU, and SGLang may use {human_bytes(most)} at "
            f"most. That leaves nothing for the KV cache. {fix} more GPUs or a quantized checkpoint.",
            stays and weights * _SURELY_LOADED > most,
        )
