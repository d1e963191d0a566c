"""How SGLang is asked for log-probabilities, and which of its settings are meant to change them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..base.files import digest

GENERATE = "/generate"
SAMPLED, SCORED, CACHED = "output_token_logprobs", "input_token_logprobs", "cached_tokens"
DETAILS = "meta_info"  # the part of a reply that has those three
QUANTIZATION_FILE = "hf_quant_config.json"

WEIGHTS = "the checkpoint, `quantization` and the engine's kernels"
KV_CACHE = "`kv-cache-dtype` and `attention-backend`"
POSITIONS = "the RoPE settings in the model's config and in `json-model-override-args`, and `kv-cache-dtype`"
TEMPLATE = "`chat-template` and the checkpoint's own template"
TOKENIZER = "`tokenizer-path` and the checkpoint's tokenizer files"

# `dtype` is not among them: its choices differ by no more than a model's noise. Nor is a draft's precision, since
# the model itself checks every token of a draft.
_PRECISION = re.compile(
    r"quantization(-param-path)?|modelopt-quant|torchao-config|enable-quant-communications"
    r"|.+-dtype|.+-precision|enable-.*(fp4|w4a4).*"
)
_UNASKED = (None, False, "auto", "default", "unquant")
_PROMPTING = re.compile(r".*chat-template.*|tokenizer-path")
_SHAPE = ("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "vocab_size")
_METHOD = ("quant_method", "quant_algo", "format", "bits")
# A server's own preferences must not bend the distribution that is measured.
_PLAIN_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "ignore_eos": True,
}


def plain_request(ids: Sequence[int], namespace: str) -> dict[str, Any]:
    """It leaves the tokens in the prefix cache. Only requests of one namespace share a prefix."""
    return {"input_ids": list(ids), "extra_key": namespace, "sampling_params": {"max_new_tokens": 1, "temperature": 0}}


def sampling_request(ids: Sequence[int], namespace: str, tokens: int) -> dict[str, Any]:
    sampling = {**_PLAIN_SAMPLING, "max_new_tokens": tokens}
    return {**plain_request(ids, namespace), "sampling_params": sampling, "return_logprob": True}


def scoring_request(ids: Sequence[int], namespace: str, first: int) -> dict[str, Any]:
    """For the tokens from position `first` on. The reply begins one token earlier, and gives that one no figure.

    It never asks about chosen tokens (`token_ids_logprob`), which kills some versions' scheduler in a mixed batch.
    """
    return {**plain_request(ids, namespace), "return_logprob": True, "logprob_start_len": first - 1}


def text_request(model: str, text: str) -> dict[str, Any]:
    return {"model": model, "prompt": text, "add_special_tokens": False}


def ids_request(model: str, ids: Sequence[int]) -> dict[str, Any]:
    return {"model": model, "tokens": list(ids), "skip_special_tokens": False}


def precision(args: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that ask for a precision of their own."""
    found = {}
    for flag, value in args.items():
        if _PRECISION.fullmatch(flag) and not flag.startswith("speculative") and value not in _UNASKED:
            found[flag] = value
    return found


def prompting(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that choose a chat template."""
    return {flag: value for flag, value in settings.items() if _PROMPTING.fullmatch(flag)}


def shape(config: Mapping[str, Any]) -> str:
    """What quantizing leaves alone in a model's config. Empty if the config does not say."""
    text = config.get("text_config") or config
    sizes = [text.get(name) for name in _SHAPE]
    return digest(sizes) if any(sizes) else ""


def quantization(config: Mapping[str, Any], own_file: Mapping[str, Any]) -> str:
    """How a checkpoint is quantized, by its config or by ModelOpt's own file. Empty if it is not."""
    text = config.get("text_config") or {}
    stated = own_file.get("quantization") or config.get("quantization_config") or text.get("quantization_config") or {}
    return " ".join(str(stated[name]) for name in _METHOD if stated.get(name))
