"""/generate, for token ids and their log-probabilities. Settings move them about as far as they do on a real card."""

from __future__ import annotations

import math
import random
import zlib
from typing import Any

from .core import Engine, Refusal

_KERNELS = ("attention_backend", "chunked_prefill_size", "dtype", "tp_size")
_NOISE = 0.0003
_FAR = 2048  # the position from which wrong RoPE shows
_last: dict[str, list[int]] = {}  # by namespace: what the prefix cache holds


def _shifts(engine: Engine, path: str) -> list[tuple[str, float]]:
    """What moves the numbers on this path, each with its KL divergence."""
    settings, faults = engine.settings, engine.faults
    found = [(str([settings.get(name) for name in _KERNELS]), _NOISE)]
    if path == "decode":
        found.append(("decode", _NOISE))
    if settings["quantization"] or "shifted_weights" in faults:
        found.append(("weights", 0.017))
    if "coarse_weights" in faults:
        found.append(("coarse", 0.12))
    if path != "prefill" and (str(settings["kv_cache_dtype"]).startswith("fp8") or "shifted_cache" in faults):
        found.append(("cache", 0.010))
    if f"scrambled_{path}" in faults:
        found.append(("scrambled", 1.5))
    for step in range(settings.get("double_drift", 0)):  # each is harmless alone
        found.append((f"step {step}", 0.0015))
    return found


def _rows(engine: Engine, ids: list[int], first: int, path: str) -> list[list[Any]]:
    waves = [(zlib.crc32(name.encode()), math.sqrt(6 * size)) for name, size in _shifts(engine, path)]
    far = [*waves, (1, math.sqrt(6 * 0.08))] if "shifted_positions" in engine.faults else waves
    rows = []
    for at in range(first, len(ids)):
        figure = -4.0 - hash((ids[at - 1], ids[at])) % 1000 / 250
        for seed, width in far if at >= _FAR else waves:
            figure += width * (hash((seed, at, ids[at])) % 2001 / 1000 - 1)
        rows.append([None if "nan_logprobs" in engine.faults else figure, ids[at], None])
    return rows


def generate(engine: Engine, body: dict[str, Any]) -> dict[str, Any]:
    if body.get("return_logprob") and "no_logprobs" in engine.faults:
        raise Refusal(400, "UNO speculative decoding does not support returned logprobs.")
    ids, count = body["input_ids"], body["sampling_params"]["max_new_tokens"]
    if len(ids) + count > engine.context:
        raise Refusal(400, f"Requested token count exceeds the model's maximum context length of {engine.context}.")
    start = body.get("logprob_start_len", len(ids) - 1)
    namespace = body.get("extra_key", "")
    held = [] if engine.settings.get("disable_radix_cache") else _last.get(namespace, [])
    cached = min(len(held), start) if ids[: len(held)] == held else 0
    if len(_last) > 1000:
        _last.clear()
    _last[namespace] = ids
    written = random.choices(range(1000, 50000), k=count)
    details = {"prompt_tokens": len(ids), "completion_tokens": count, "cached_tokens": cached}
    if body.get("return_logprob"):
        scored = _rows(engine, ids, start + 1, "cached" if cached else "prefill")
        details["input_token_logprobs"] = [[None, ids[start], None], *scored] if "logprob_start_len" in body else []
        details["output_token_logprobs"] = _rows(engine, ids + written, len(ids), "decode")
    return {"text": " word" * count, "output_ids": written, "meta_info": details}
