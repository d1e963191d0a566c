"""The mem-fraction-static that SGLang chooses: what is left of a card after its reserves. Sizes here are MiB."""

from __future__ import annotations

from . import families
from .flags import Flags
from .model import Model

# For cards below each size in GiB: the prefill chunk, and the largest decode graph below four ranks and from four.
_TIERS = {20: (2048, 8, 8), 35: (4096, 48, 160), 60: (4096, 32, 160), 160: (8192, 256, 512)}
_EARLY_TIERS = {**_TIERS, 35: (2048, 24, 80)}
_LARGEST_TIER = (16384, 512, 512)
# A prefill graph is captured at each step of this many tokens, up to each length.
_GRAPH_STEPS = ((32, 4), (256, 16), (512, 32), (1024, 64), (4096, 256), (1 << 30, 512))
_EARLY_NO_GRAPHS = (
    *("disable-piecewise-cuda-graph", "enable-dp-attention", "enable-torch-compile", "cpu-offload-gb"),
    *("enable-hierarchical-cache", "enable-deterministic-inference", "enable-symm-mem", "enable-eplb"),
)


def is_multimodal(model: Model, flags: Flags) -> bool:
    wanted = flags.on("enable-multimodal") or model.family not in families.TEXT_BY_DEFAULT
    return bool(model.vision_tower) and wanted and not flags.on("language-model-only")


def prefill_chunk(flags: Flags, card: int) -> int:
    """The most tokens of one prefill step. `card` is in bytes."""
    asked = flags.number("chunked-prefill-size")
    if asked is None:
        return _tier(flags, card >> 20)[0]
    return int(asked) if asked > 0 else flags.count("max-prefill-tokens") or 16384


def default_fraction(model: Model, flags: Flags, card: int) -> float:
    """`card` is in bytes."""
    total, chunk = card >> 20, prefill_chunk(flags, card)
    reserve = 512 + 1.5 * max(chunk, 2048) + 128 * flags.tp * flags.pp
    reserve += _decode_graphs(flags, total) + _prefill_graphs(model, flags, chunk)
    if total > 60 * 1024:
        reserve = max(reserve, 10 * 1024)
    if flags.early and flags.drafts:
        reserve += 6 * 1024 if flags.speculation == "STANDALONE" else 4 * 1024
    if not flags.early and flags.text("moe-a2a-backend") == "deepep" and _captures_decode(flags):
        reserve += 2 * 1024
    fraction = round(1 - reserve / total, 3)
    if is_multimodal(model, flags) and model.vision_tower:
        layers, width = model.vision_tower
        against_vit_large = layers * width**2 / (24 * 1024**2)
        fraction *= 0.95 * min(max(1.1 - 0.1 * against_vit_large, 0.8), 1.05)
    return fraction


def _tier(flags: Flags, total: int) -> tuple[int, int, int]:
    tiers = _EARLY_TIERS if flags.early else _TIERS
    return next((tier for below, tier in tiers.items() if total < below * 1024), _LARGEST_TIER)


def _captures_decode(flags: Flags) -> bool:
    backend = flags.text("cuda-graph-backend-decode")
    return backend != "disabled" if backend else not flags.on("disable-cuda-graph", "disable-decode-cuda-graph")


def _decode_graphs(flags: Flags, total: int) -> float:
    batch = flags.largest("cuda-graph-bs-decode", "cuda-graph-bs", "cuda-graph-max-bs-decode", "cuda-graph-max-bs")
    if batch is None:
        batch = _tier(flags, total)[1 if flags.tp < 4 else 2]
        if not flags.early:
            batch = min(batch, flags.count("max-running-requests") or batch)
    padding = flags.replicas * (4.5 if batch > 300 else 3) if flags.replicas > 1 else 0
    return batch * (padding + (2 if flags.early or _captures_decode(flags) else 0))


def _captures_prefill(model: Model, flags: Flags) -> bool:
    multimodal, all_to_all = is_multimodal(model, flags), flags.text("moe-a2a-backend", "none")
    # Until there is a build to spell them for, flags have whichever version's names they were written with.
    if flags.on("disable-piecewise-cuda-graph") or flags.text("cuda-graph-backend-prefill") == "disabled":
        return flags.early and flags.on("enforce-piecewise-cuda-graph")
    if flags.early:
        never = model.family in families.EARLY_WITHOUT_PREFILL_GRAPHS or flags.on(*_EARLY_NO_GRAPHS)
        return flags.on("enforce-piecewise-cuda-graph") or not (
            never or multimodal or flags.pp > 1 or all_to_all != "none"
        )
    if flags.text("cuda-graph-backend-prefill"):
        return True
    return not (
        flags.on("disable-cuda-graph", "disable-prefill-cuda-graph", "enable-two-batch-overlap")
        or flags.pp > 1
        or model.text.get("linear_attn_config")
        or all_to_all not in ("none", "deepep", "megamoe", "flashinfer")
        or (multimodal and model.family not in families.MULTIMODAL_WITH_PREFILL_GRAPHS)
    )


def _prefill_graphs(model: Model, flags: Flags, chunk: int) -> float:
    if not _captures_prefill(model, flags):
        return 0
    bridge = 1024 if not flags.early and flags.text("moe-a2a-backend") == "deepep" else 0
    if model.latent:
        return 1536 + bridge
    unchunked = (flags.number("chunked-prefill-size") or 0) < 0
    longest = flags.largest("cuda-graph-max-bs-prefill", "piecewise-cuda-graph-max-tokens")
    longest = longest or (2048 if bridge else 0 if unchunked else min(chunk, flags.count("max-total-tokens") or chunk))
    graphs, start = -4 if bridge else 0, 0  # DeepEP takes only multiples of eight
    for end, step in _GRAPH_STEPS:
        graphs += max(0, min(longest, end) - start) // step
        start = end
    return 8 * graphs + bridge
