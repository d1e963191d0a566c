"""What the hierarchical cache needs to know of a model and an engine.

These numbers decide flags, and so release ids. So they do not come from the fit estimate, which may be refined.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...base.versions import numbers

_NESTS = ("thinker_config", "llm_config", "language_config", "text_config")
_STATE_KEYS = ("linear_attn_config", "linear_num_value_heads", "mamba_num_heads", "mamba_d_state", "conv_L_cache")


def is_early(version: str | None) -> bool:
    """Whether to expect 0.5.11's ways, not 0.5.23's. They are the safer guess for the releases in between.

    A build with no release number counts as recent.
    """
    return (0, 1) <= numbers(version or "")[:3] < (0, 5, 23)


def is_unnumbered(version: str | None) -> bool:
    """A build from a source with no tags calls itself 0.0, and may be any fork. We refuse nothing on its behalf."""
    return (version or "").startswith("0.0.")


class Shape:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.architecture = str((config.get("architectures") or [""])[0])
        while nest := next((key for key in _NESTS if isinstance(config.get(key), dict)), None):
            config = config[nest]
        self._config = config
        self.hybrid = any(config.get(key) for key in _STATE_KEYS)  # has recurrent states beside its KV
        self.latent = self._size("kv_lora_rank")  # MLA
        self.mtp_layers = self._size("num_nextn_predict_layers", "mtp_num_hidden_layers")
        index = (self._size("index_head_dim") or 128) if self._size("index_topk") else 0
        self.index_bytes = index + index // 128 * 4  # of sparse attention, for one token in one layer

    def _size(self, *keys: str) -> int:
        return next((value for key in keys if isinstance(value := self._config.get(key), int) and value > 0), 0)

    @property
    def kv_layers(self) -> int:
        config = self._config
        if isinstance(kinds := config.get("layer_types") or config.get("layers_block_type"), list):
            return sum("attention" in str(kind) and "linear" not in str(kind) for kind in kinds)
        if isinstance(pattern := config.get("hybrid_override_pattern"), str):
            return pattern.count("*")
        if isinstance(linear := config.get("linear_attn_config"), dict) and "full_attn_layers" in linear:
            return len(linear["full_attn_layers"])
        return self._size("num_hidden_layers") // (self._size("full_attention_interval", "attn_layer_period") or 1)

    def kv_values(self, attention_tp: int) -> int:
        """The values that one rank stores for one token in one layer."""
        if self.latent:
            return self.latent + self._size("qk_rope_head_dim")
        heads = self._size("num_attention_heads")
        width = self._size("head_dim") or self._size("hidden_size") // max(heads, 1)
        return 2 * width * max(1, (self._size("num_key_value_heads") or heads) // attention_tp)
