"""The flags that decide how memory is used."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ...base.errors import HearthError

_LONG_NAMES = {"tp-size": "tensor-parallel-size", "pp-size": "pipeline-parallel-size", "dp-size": "data-parallel-size"}
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}

# Fork or not, a flag with such a name keeps some of the weights off the card.
_MOVES_WEIGHTS = re.compile(r"paged-experts|^kt-|(?<!cpu-)offload(?!-kvcache)|^dwdp-size|^encoder-only")
# Each takes or divides memory in a way that is not worked out here.
_UNKNOWN_FLAGS = re.compile(
    r"(attn-cp|dcp|moe-dp)-size|enable-(hisparse|unified-memory|kv-cache-sharding|prefill-cp|lora|int8-mamba.*)"
    r"|enable-linear-replayssm.*|lora-paths|ep-num-redundant-experts|disaggregation-mode|dllm-algorithm|torchao-config"
    r"|prefill-only-disable-kv-cache|weight-cache-mode|cuda-graph-config|speculative-draft-kv-cache-dtype|language-only"
)
_KNOWN_VALUES = {
    "speculative-algorithm": ("eagle", "eagle3", "nextn", "standalone", "ngram"),
    "kv-cache-dtype": ("auto", "bf16", "bfloat16", "fp8_e4m3", "fp8_e5m2", "mxfp8"),
}
_OTHER_FORMATS = ("gguf", "bitsandbytes", "expert_pack")


class Flags:
    """`early` says that the engine reads them as 0.5.11 does, and not as 0.5.23."""

    def __init__(self, args: Mapping[str, Any], early: bool = False) -> None:
        self.args, self.early = args, early
        self.tp = self.count("tp-size") or 1
        self.pp = self.count("pp-size") or 1
        self.replicas = self.count("dp-size" if self.on("enable-dp-attention") else "attn-dp-size") or 1  # of attention
        self.attention_tp = max(1, self.tp // self.replicas // (self.count("attn-cp-size") or 1))
        self.speculation = self.text("speculative-algorithm").upper()
        self.drafts = self.speculation not in ("", "NGRAM")  # whether it takes a second model
        self.dtype_bytes = 4 if self.text("dtype") in ("float", "float32") else 2

    def on(self, *names: str) -> bool:
        return any(self.args.get(name) for name in names)

    def on_stage(self, layers: int) -> int:
        """How many of these layers the fullest pipeline stage has."""
        return -(-layers // self.pp)

    @property
    def requests(self) -> int | None:
        """The most that run at once on one replica, if a flag or speculation limits them."""
        most = self.count("max-running-requests") or (48 if self.speculation else None)
        return most and max(1, most // self.replicas)

    @property
    def _acting(self) -> list[str]:
        idle = {name for name in self.args if name.endswith("-size") and self.args[name] == 1}
        return [
            name for name, value in self.args.items() if value and value not in ("null", "off") and name not in idle
        ]

    @property
    def moves_weights(self) -> str | None:
        """The flag after which the files' size says nothing of the card's memory, if there is one."""
        if self.text("load-format") in _OTHER_FORMATS:
            return f"load-format {self.text('load-format')}"
        return next(filter(_MOVES_WEIGHTS.search, self._acting), None)

    @property
    def unknown(self) -> str | None:
        """A flag whose use of memory is not known, if there is one."""
        for name, known in _KNOWN_VALUES.items():
            if self.on(name) and self.text(name).lower() not in known:
                return f"{name} {self.text(name)}"
        return next(filter(_UNKNOWN_FLAGS.fullmatch, self._acting), None)

    def text(self, name: str, default: str = "") -> str:
        return str(self.args.get(name) or default)

    def number(self, name: str) -> float | None:
        value = self.args.get(name, self.args.get(_LONG_NAMES.get(name, name)))
        if value is None:
            return None
        match = re.fullmatch(r"(-?\d*\.?\d+)([kMG]|[KMG]i)?", str(value))
        if not match:
            raise HearthError(f"{name} is {value!r}. Give a number.")
        return float(match[1]) * _SUFFIXES[match[2] or ""]

    def count(self, name: str) -> int | None:
        value = self.number(name)
        return int(value) if value and value >= 1 else None

    def largest(self, *names: str) -> int | None:
        """Of the first of these flags that is set, each of which gives one count or a list of them."""
        value = next((self.args[name] for name in names if self.on(name)), "")
        return max(map(int, re.findall(r"\d+", str(value))), default=None)

    def overridden(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """A model's configuration with json-model-override-args laid over it, one level deep as SGLang does."""
        overrides = self.args.get("json-model-override-args") or {}
        try:
            overrides = dict(json.loads(overrides) if isinstance(overrides, str) else overrides)
        except (ValueError, TypeError):
            raise HearthError("json-model-override-args is not a JSON object. Write it as a YAML mapping.") from None
        merged = dict(config)
        for key, value in overrides.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = {**merged[key], **value} if both else value
        return merged
