"""What a model's shape rules out on any card: ways of splitting it, and contexts beyond its own."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..model_files import FORMATS
from .flags import Flags
from .model import Model

LONGER_CONTEXT = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"


class Problem(NamedTuple):
    code: str
    message: str
    certain: bool = False


def _undivided(model: Model, ways: int) -> str | None:
    """Name the heads that cannot be dealt out to so many GPUs."""
    others = [model.size("swa_num_attention_heads"), model.size("num_attention_heads", under="attention_other_setting")]
    for heads in (model.heads, *others, *model.listed("num_attention_heads_per_layer")):
        if isinstance(heads, int) and heads % ways:
            return f"{heads} attention heads"
    for kind in (model.full_heads, model.sliding_heads):
        if not model.latent and kind.number % ways and ways % kind.number:
            return f"{kind.number} KV heads"
    return f"{model.state_heads} linear-attention heads" if model.state_heads % ways else None


def of_splitting(model: Model, flags: Flags) -> Iterator[Problem]:
    if heads := _undivided(model, flags.attention_tp):
        sizes = ", ".join(str(ways) for ways in range(1, 17) if not _undivided(model, ways))
        yield Problem(
            "fit-tp-heads", f"tp-size {flags.tp} cannot divide the model's {heads}. Sizes that can: {sizes}.", True
        )
    block = (model.quantization.get("weight_block_size") or [0])[0]
    ways = max(1, flags.tp // (flags.count("ep-size") or 1)) if model.experts else flags.tp
    if block and ways > 1 and model.expert_width % (ways * block):
        fix = "Set ep-size, or lower tp-size." if model.experts else "Lower tp-size."
        yield Problem(
            "fit-tp-blocks",
            f"an MLP of width {model.expert_width}, split {ways} ways, cuts through the checkpoint's "
            f"quantization blocks of {block}, which SGLang usually refuses. {fix}",
        )


def of_context(model: Model, context: int, env: Mapping[str, Any]) -> Iterator[Problem]:
    allowed = str(env.get(LONGER_CONTEXT)).lower() in ("1", "true", "yes", "y")
    if 0 < model.native_context < context and not allowed:
        yield Problem(
            "fit-context-native",
            f"context-length {context} is beyond the model's own {model.native_context}, so SGLang will not start. "
            f'Lower it, or set {LONGER_CONTEXT}: "1" in env and test retrieval at that length.',
            True,
        )


def of_format(described: Mapping[str, Any], flags: Flags) -> Iterator[Problem]:
    """Of a repository with two formats, only the one that SGLang chooses by itself is downloaded."""
    asked = flags.text("load-format")
    paths = [file["path"] for file in described.get("files", ())]
    if asked in FORMATS and paths and not fnmatch.filter(paths, FORMATS[asked]):
        yield Problem(
            "fit-format",
            f"load-format {asked} reads {FORMATS[asked]}, and the checkpoint is kept in the format that SGLang chooses "
            "by itself. Remove the flag.",
            True,
        )
