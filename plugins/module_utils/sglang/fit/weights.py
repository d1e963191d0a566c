"""The weights on one GPU, from the size of the files and what SGLang does to them as it loads."""

from __future__ import annotations

from typing import NamedTuple

from . import parameters
from .flags import Flags
from .fraction import is_multimodal
from .model import Model

GIB = 1 << 30
# Repacked for their kernels, quantized experts take this much more. Fitted to users' logs of Kimi-K2.5.
_REPACKING = 0.035
_VISION_PARAMETERS = 12  # for each layer, times the square of its width


class Weights(NamedTuple):
    likely: int
    least: int  # if the files hold all that they may hold and SGLang does not load


def _parameter_bytes(model: Model) -> float:
    """What a parameter takes in the files, in the layers that are quantized if any are. Scales included."""
    quantization = model.quantization
    if not quantization:
        return 4 if model.dtype == "float32" else 2
    name = f"{quantization.get('quant_method')} {quantization.get('quant_algo')}".lower()
    group = next(iter((quantization.get("config_groups") or {}).values()), None)
    declared = (group.get("weights") or {}).get("num_bits") if isinstance(group, dict) else None
    bits = declared or quantization.get("bits") or (4 if "4" in name or quantization.get("load_in_4bit") else 8)
    return (bits + (0.25 if "mxfp4" in name else 0.5) * (bits < 8)) / 8


def _cast(model: Model, flags: Flags) -> float:
    """How loading changes the files' size: SGLang casts float32 to 16 bits, and can quantize a plain checkpoint."""
    if model.quantization:
        return 1
    online = flags.text("quantization", "unquant")
    if online != "unquant":
        return (0.5625 if "4" in online else 1) / _parameter_bytes(model)
    return flags.dtype_bytes / _parameter_bytes(model)


def _expert_bytes(model: Model) -> float:
    return min(parameters.experts(model) * _parameter_bytes(model), model.file_bytes)


def _shared_bytes(model: Model) -> float:
    """Checkpoints differ in which of these layers they quantize, so take what the experts leave, within reason."""
    count = parameters.shared(model)
    left = model.file_bytes - _expert_bytes(model) - 2 * parameters.embedding(model)
    return min(max(left, count * _parameter_bytes(model)), count * 2)


def _copies(model: Model, flags: Flags) -> float:
    """What a rank holds beyond its equal part of the files, before casting."""
    each = _shared_bytes(model) / max(parameters.shared(model), 1)
    whole = parameters.on_every_rank(model) * each
    divided = max(0, _shared_bytes(model) - whole) if model.experts else 0  # among the ranks of one replica
    absorbed = (
        model.layers.full * parameters.latent_expansion(model) * each / flags.attention_tp
    )  # MLA keeps both forms
    return whole * (1 - 1 / flags.tp) + divided * (1 / flags.attention_tp - 1 / flags.tp) + absorbed


def _padding(model: Model, flags: Flags, capability: float) -> float:
    """The share by which the experts grow as they are laid out for their kernels."""
    if not model.quantization or not parameters.experts(model):
        return 0
    if model.quantization.get("quant_method") != "mxfp4":
        return _REPACKING if _parameter_bytes(model) < 1 else 0
    width = max(1, model.expert_width * (flags.count("ep-size") or 1) // flags.tp)
    hidden_step, width_step = (256, 128) if capability >= 10 else (1, 64)
    return (1 + -model.hidden % hidden_step / model.hidden) * (1 + -width % width_step / width) - 1


def _mtp_bytes(model: Model) -> float:
    return parameters.mtp(model) * _parameter_bytes(model)


def of_model(model: Model, flags: Flags, capability: float) -> Weights:
    cast = _cast(model, flags)
    tied = model.either("tie_word_embeddings") is not False
    embeddings = parameters.embedding(model) * (1 if tied else 2)
    unquantized = embeddings * max(0, 2 - cast * _parameter_bytes(model)) if not model.quantization else 0
    likely = model.file_bytes - _mtp_bytes(model) + _expert_bytes(model) * _padding(model, flags, capability)

    unloaded = parameters.mtp(model) + (parameters.embedding(model) if tied else 0)  # a second copy, if tied
    if model.vision_tower and not is_multimodal(model, flags):
        unloaded += _VISION_PARAMETERS * model.vision_tower[0] * model.vision_tower[1] ** 2
    least = model.file_bytes - unloaded * max(2, _parameter_bytes(model))

    def on_one_gpu(files: float) -> int:
        share = ((files * cast + unquantized) / flags.tp + _copies(model, flags) * cast) / flags.pp
        return int(max(0, share - (flags.number("cpu-offload-gb") or 0) * GIB))

    return Weights(on_one_gpu(likely), on_one_gpu(least))


def of_draft(model: Model, draft: Model | None, flags: Flags) -> Weights:
    if draft:
        size = int(draft.file_bytes * _cast(draft, Flags({})) / flags.tp)
        return Weights(size, size)
    if not flags.drafts:
        return Weights(0, 0)
    # MTP layers load with an embedding and an output head of their own, which are freed only after the pools are sized.
    layers = _mtp_bytes(model) * _cast(model, flags)
    borrowed = 2 * parameters.embedding(model) * (1 if model.either("tie_word_embeddings") else 2)
    size = int((layers + borrowed) / flags.tp)
    return Weights(size, size if flags.early else int(layers / flags.tp))  # that has been measured only on 0.5.11


def active_bytes(model: Model, flags: Flags) -> float:
    """The weights that are read for one decoded token."""
    chosen = model.size(
        "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "moe_topk", "moe_top_k", "top_k_experts"
    )
    if model.experts and chosen:
        return (_shared_bytes(model) + _expert_bytes(model) * chosen / model.experts) * _cast(model, flags)
    # One row of the input embedding is read, unless it is also the output head.
    unread = 0 if model.either("tie_word_embeddings") is not False else 2 * parameters.embedding(model)
    return (model.file_bytes - (unread if unread < model.file_bytes else 0)) * _cast(model, flags)
