"""What one token takes in the KV cache of one GPU."""

from __future__ import annotations

from typing import NamedTuple

from . import families
from .flags import Flags
from .fraction import prefill_chunk
from .model import Heads, Model

_SLIDING_POOL_RATIO = 0.8
_EVICTION_INTERVAL = 128  # tokens for which a request keeps what has left its window


class Term(NamedTuple):
    bytes: int
    working: str


class TokenCost(NamedTuple):
    bytes: int  # as it is allocated, a draft's share included
    charged: int  # what SGLang divides its budget by. Any rest comes out of the memory outside the budget.
    fixed: int  # bytes of a sliding pool that does not grow with the budget
    working: str


def cost(model: Model, draft: Model | None, flags: Flags, capability: float, card: int) -> TokenCost:
    name, element = _element(model, flags, capability)
    layer, count = _layer(model, flags, element, capability), flags.on_stage(model.layers.full)
    total, fixed = count * layer.bytes, 0
    parts = [f"{count} of {max(model.depth, model.layers.full)} layers x {layer.working}"]

    if sliding := flags.on_stage(model.layers.sliding):
        each, share = _heads(model.sliding_heads, flags, element), _sliding_share(model, flags)
        if share == 0:
            fixed = sliding * each.bytes * _sliding_tokens(model, flags, card)
        total += int(sliding * each.bytes * share)
        parts.append(f"{sliding} sliding layers x {each.working} x {share:g}")

    index = model.index_bytes
    if index:
        indexed = count if flags.early else flags.on_stage(model.indexed_layers)
        total += indexed * index
        parts.append(f"{indexed} layers x {index} B of index")

    depth = 0 if not flags.drafts else draft.depth if draft else model.mtp_layers
    speculation = depth * (_layer(draft, flags, element, capability).bytes if draft else layer.bytes + index)
    if flags.early:  # it charges for neither the draft nor the scales of sparse attention
        raw = (model.latent + model.size("qk_rope_head_dim")) * element
        charged = total - int(count * (layer.bytes - raw)) if index else total
    elif draft or model.size("num_nextn_predict_layers"):  # it takes the draft's layers to be like the model's
        charged = total + depth * (layer.bytes + index)
    else:  # it overlooks MTP layers that the config declares by another name
        charged = total
    parts += [f"{speculation:,} B for speculation"] if speculation else []
    return TokenCost(total + speculation, max(1, charged), fixed, f"{name} ({'; '.join(parts)})")


def _element(model: Model, flags: Flags, capability: float) -> tuple[str, float]:
    """The cache's type, and the bytes of one element with its share of the scales."""
    name = flags.text("kv-cache-dtype", "auto")
    if name == "auto":
        if not (capability >= 10 if model.indexer else _declares_fp8(model, flags)):
            return f"{8 * flags.dtype_bytes}-bit", flags.dtype_bytes
        name = "fp8_e4m3"
    return name, 1 + 1 / 32 if name == "mxfp8" else 1 if "fp8" in name else 2


def _declares_fp8(model: Model, flags: Flags) -> bool:
    quantization = model.quantization
    heeded = "modelopt" in str(quantization.get("quant_method")) or not flags.early
    return str(quantization.get("kv_cache_quant_algo")).upper() == "FP8" or bool(
        heeded and quantization.get("kv_cache_scheme")
    )


def _layer(model: Model, flags: Flags, element: float, capability: float) -> Term:
    if not model.latent:
        return _heads(model.full_heads, flags, element)
    rope, copied = model.size("qk_rope_head_dim"), ", whole on every GPU" if flags.attention_tp > 1 else ""
    if model.indexer and element == 1 and _keeps_scales(flags, capability):
        size = model.latent + model.latent // 128 * 4 + rope * 2  # the rotary part stays 16-bit
        return Term(size, f"{size} B of latent values and scales{copied}")
    return Term(
        int((model.latent + rope) * element), f"({model.latent} + {rope}) latent values x {element:g} B{copied}"
    )


def _keeps_scales(flags: Flags, capability: float) -> bool:
    """Sparse attention's FP8 cache has scales unless the kernels are TensorRT-LLM's, the default on a B200."""
    default = "trtllm" if int(capability) == 10 or (flags.early and capability >= 10) else ""
    prefix = "nsa" if flags.early else "dsa"
    return all(flags.text(f"{prefix}-{phase}-backend", default) != "trtllm" for phase in ("prefill", "decode"))


def _heads(heads: Heads, flags: Flags, element: float) -> Term:
    own = max(1, heads.number // flags.attention_tp)
    working = f"{own} KV head{'s' * (own > 1)} x ({heads.key} + {heads.value}) x {element:g} B"
    if flags.attention_tp > heads.number > 0:
        working += f", each of the {heads.number} copied to {flags.attention_tp // heads.number} GPUs"
    return Term(int(own * (heads.key + heads.value) * element), working)


def _sliding_share(model: Model, flags: Flags) -> float:
    """The sliding layers' tokens for each of the pool's; 0 if their number is fixed."""
    own_pool = model.family in (families.EARLY_SLIDING_POOL if flags.early else families.SLIDING_POOL)
    undone_by_cache = model.family.startswith(("Step3p", "MiMoV2") if flags.early else "Step3p")
    if not own_pool or flags.on("disable-hybrid-swa-memory"):
        return 1
    if undone_by_cache and flags.on("enable-hierarchical-cache"):
        return 1
    if not flags.early and flags.on("disable-radix-cache") and flags.requests:
        return 0
    return flags.number("swa-full-tokens-ratio") or _SLIDING_POOL_RATIO


def _sliding_tokens(model: Model, flags: Flags, card: int) -> int:
    """With no prefix cache: a window for each request, and two prefill chunks."""
    window = model.size("sliding_window", "attention_chunk_size")
    kept = window + _EVICTION_INTERVAL * (flags.count("speculative-num-draft-tokens") or 1)
    return kept * (flags.requests or 1) + 2 * prefill_chunk(flags, card)
