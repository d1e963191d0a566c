"""Which of FlashInfer's modules an engine will ask for. It runs after SGLang's checks, and imports nothing of ours.

FlashInfer itself writes down how each is compiled, and the engine's own ninja judges the result. So a wrong guess
costs only time.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

_MODELOPT = "hf_quant_config.json"
_KV_TYPES = {"fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2", "bf16": "bfloat16", "bfloat16": "bfloat16"}


class _Asked(Exception):
    """Ends a call of FlashInfer's where it would begin to compile."""


def lay_out(server_args: Any) -> list[str]:
    """Returns the folders of the modules that are still to be compiled."""
    missing = []

    def note(module: Any) -> None:
        if not module.is_compiled:
            module.write_ninja()
            missing.append(str(module.ninja_path.parent))
        raise _Asked

    with suppress(AttributeError, ImportError, TypeError):  # another version: what is found so far still helps
        for call in _calls(server_args):
            sys.modules["flashinfer.jit.core"].JitSpec.build_and_load = note
            with suppress(_Asked):
                call()
    return list(dict.fromkeys(missing))


def _calls(server_args: Any) -> Iterator[Callable[[], Any]]:
    settings = server_args.resolved_dict() if hasattr(server_args, "resolved_dict") else vars(server_args)
    if settings["sampling_backend"] == "flashinfer" and not settings["is_embedding"]:
        yield import_module("flashinfer.sampling").get_sampling_module
    backends = [
        settings[f"{phase}_attention_backend"] or settings["attention_backend"] for phase in ("prefill", "decode")
    ]
    if "flashinfer" in backends:
        yield from _attention(server_args, settings, *backends)


def _attention(server_args: Any, settings: Any, prefill: str, decode: str) -> Iterator[Callable[[], Any]]:
    """As SGLang's FlashInferAttnBackend plans them."""
    torch, flashinfer = import_module("torch"), import_module("flashinfer")
    config = getattr(server_args, "_model_config", None) or server_args.get_model_config()
    if config.attention_arch.name != "MHA":
        return
    asked = settings["kv_cache_dtype"]
    own, named = config.dtype, _KV_TYPES.get("fp8_e4m3" if asked == "auto" and _declares_fp8(config) else asked)
    stored = getattr(torch, named) if named else own
    plain = (own, torch.int32, config.head_dim, config.head_dim, 0, False, False)  # no window, and no cap on logits
    yield partial(flashinfer.prefill.get_batch_prefill_module, "fa2", own, stored, *plain, False)
    if prefill == "flashinfer" and not config.is_multimodal:  # a new prompt's own tokens are not read from the cache
        backend = flashinfer.utils.determine_attention_backend(torch.device("cuda"), 0, False, False, own, own)
        yield partial(flashinfer.prefill.get_batch_prefill_module, backend, own, own, *plain, False)
    heads = config.num_attention_heads // settings["tp_size"], config.get_num_kv_heads(settings["tp_size"])
    as_prefill = import_module("sglang.srt.layers.attention.flashinfer_backend").should_use_tensor_core(stored, *heads)
    if decode == "flashinfer" and not as_prefill:
        yield partial(flashinfer.decode.get_batch_decode_module, own, stored, *plain)


def _declares_fp8(config: Any) -> bool:
    """Whether the checkpoint chooses that cache for itself, as most of NVIDIA's do."""
    declared, beside = getattr(config.hf_config, "quantization_config", None), Path(config.model_path, _MODELOPT)
    if not declared:
        declared = json.loads(beside.read_bytes()).get("quantization", {}) if beside.exists() else {}
    return declared.get("kv_cache_quant_algo") == "FP8" or bool(declared.get("kv_cache_scheme"))
