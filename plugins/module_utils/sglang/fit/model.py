"""A model's shape, read from its config.json as SGLang reads it.

The hierarchical cache's flags follow from some of these numbers, so changing one can restart a service that has one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..model_files import weights
from . import families

_NESTS = ("thinker_config", "llm_config", "language_config", "text_config")
_CONTEXT_KEYS = ("max_sequence_length", "seq_length", "max_seq_len", "model_max_length", "max_position_embeddings")
_KV_HEAD_KEYS = ("num_key_value_heads", "num_kv_heads", "multi_query_group_num", "num_attention_groups", "n_kv_heads")
_STATE_KEYS = ("linear_attn_config", "linear_num_value_heads", "mamba_num_heads", "mamba_d_state", "conv_L_cache")
_KINDS = {
    **dict.fromkeys(("full_attention", "attention", "deepseek_sparse_attention", "*"), "full"),
    **dict.fromkeys(("sliding_attention", "chunked_attention"), "sliding"),
    **dict.fromkeys(("linear_attention", "mamba", "conv", "M"), "stateful"),
    **dict.fromkeys(("moe", "E"), "moe"),
    **dict.fromkeys(("mlp", "-"), "mlp"),
}
# Each changes what is cached, in a way that is not worked out here.
_UNKNOWN_KEYS = ("compress_ratios", "sparse_attention_config", "sparse_config", "index_kpool", "swa_kv_lora_rank")


class Layers(NamedTuple):
    full: int
    sliding: int
    stateful: int  # linear attention or Mamba: a fixed state for each request, and no KV


class Heads(NamedTuple):
    """The KV heads of one kind of layer."""

    number: int
    key: int
    value: int


def _size(config: Any, *keys: str) -> int:
    found = (config.get(key) for key in keys) if isinstance(config, Mapping) else ()
    return next((value for value in found if isinstance(value, int) and value > 0), 0)


class Model:
    """A size that the configuration does not give is 0."""

    def __init__(self, config: Mapping[str, Any], described: Mapping[str, Any]) -> None:
        """`described` is the checkpoint, for its files and its quantization. The shape needs none of it."""
        text = config
        while nest := next((key for key in _NESTS if isinstance(text.get(key), dict)), None):
            text = text[nest]
        self.config, self.text = config, text
        self.architecture = str((config.get("architectures") or [""])[0])
        self.family = families.family_of(self.architecture)
        self.quantization: Mapping[str, Any] = described.get("quantization_config") or {}
        self.dtype = str(self.either("dtype") or self.either("torch_dtype") or "bfloat16")
        sizes = {file["path"]: file["size"] for file in described.get("files", ())}
        nested = [path for path in sizes if path.endswith(".safetensors")]
        self.file_bytes: int = sum(sizes[path] for path in weights(sizes) or nested)

        self.hidden = self.size("hidden_size", "n_embd", "d_model", "dim")
        self.heads = self.size("num_attention_heads", "n_head", "n_heads")
        self.head_dim = (
            self.size("head_dim", "attention_head_dim")
            or families.HEAD_WIDTH.get(self.family)
            or self.hidden // max(self.heads, 1)
        )
        self.latent = self.size("kv_lora_rank")  # MLA
        self.indexer = (self.size("index_head_dim") or 128) if self.size("index_topk") else 0  # DSA
        self.index_bytes = self.indexer + self.indexer // 128 * 4  # for one token in one layer, with its scales
        self.hybrid = any(text.get(key) for key in _STATE_KEYS)  # it has recurrent states beside its KV
        self.experts = self.size("n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts")
        self.expert_width = self.size("moe_intermediate_size", "expert_ffn_hidden_size", "intermediate_size")
        self.mtp_layers = self.size("num_nextn_predict_layers", "mtp_num_hidden_layers")

    def size(self, *keys: str, under: str | None = None) -> int:
        return _size(self.text.get(under) if under else self.text, *keys)

    def either(self, key: str) -> Any:
        return self.text.get(key, self.config.get(key))

    def listed(self, key: str) -> list[Any]:
        value = self.text.get(key)
        return list(value) if isinstance(value, (list, str)) else []

    @cached_property
    def mystery(self) -> str | None:
        """Why this model's cache cannot be worked out, if it cannot."""
        if self.architecture and self.family not in families.UNDERSTOOD:
            return f"the architecture {self.architecture} is not one that the estimate knows"
        if key := next((key for key in _UNKNOWN_KEYS if self.text.get(key) not in (None, 1)), None):
            return f"config.json has {key}"
        if strange := sorted(set(self.kinds) - set(_KINDS.values())):
            return f"config.json has layers of the kind {strange[0]}"
        if len(self._block_groups) > 1 or self.text.get("per_layer_config"):
            return "config.json gives each layer its own heads"
        if not (self.layers.full and self.heads and self.head_dim and self.full_heads.number):
            return "config.json does not give the attention's shape"
        stateful = self.family in families.STATEFUL and self.family != "GraniteMoeHybrid"  # which may have no states
        if (stateful or self.layers.stateful) and not (self.layers.stateful and self.state_values(1)[1]):
            return "config.json does not give the shape of the recurrent states"
        if self.architecture and bool(self.latent) != (self.family in families.LATENT):
            return f"this attention is unusual for {self.architecture}"
        return None

    @cached_property
    def kinds(self) -> list[str]:
        """The kind of each layer. A name that is not known is kept."""
        blocks = self.listed("layers_block_type") or self.listed("hybrid_override_pattern")
        depth = len(blocks) or self.size("num_hidden_layers", "n_layer", "num_layers", "n_layers")
        depth = depth or len(self.listed("block_configs"))
        if named := blocks or self.listed("layer_types")[: depth or None]:  # MTP layers may follow
            return [_KINDS.get(str(name), str(name)) for name in named]
        if pattern := self.listed("hybrid_layer_pattern")[: depth or None]:
            return ["sliding" if mark else "full" for mark in pattern]
        linear = self.text.get("linear_attn_config")
        if isinstance(linear, dict) and "full_attn_layers" in linear:
            return ["full" if number in linear["full_attn_layers"] else "stateful" for number in range(1, depth + 1)]
        if "full_attn_idxs" in self.text:
            return ["full" if index in self.listed("full_attn_idxs") else "stateful" for index in range(depth)]
        other, every = "stateful", self.size("full_attention_interval", "attn_layer_period")
        if not every:
            other, every = "sliding", 4 if self.family == "Llama4" else self.size("sliding_window_pattern") or 1
        return [other if number % every else "full" for number in range(1, depth + 1)]

    @property
    def depth(self) -> int:
        return len(self.kinds)

    @cached_property
    def layers(self) -> Layers:
        """The layers that SGLang keeps a cache for. That includes any whose attention does nothing."""
        count = Counter(self.kinds)
        passes = 2 if self.family == "LongcatFlash" else self.size("loop_num", "num_loops") or 1
        stateful = self.depth if self.family == "FalconH1" else count["stateful"]  # there each layer has both
        return Layers(count["full"] * passes, count["sliding"], stateful)

    @property
    def _block_groups(self) -> set[int]:
        """How many query heads share a KV head, in the layers of a model found by architecture search."""
        blocks = (block.get("attention") for block in self.listed("block_configs") if isinstance(block, dict))
        return {_size(attention, "n_heads_in_group") for attention in blocks} - {0}

    @property
    def _plain_heads(self) -> Heads:
        number = self.size(*_KV_HEAD_KEYS) or self.heads // min(self._block_groups, default=1)
        number = 1 if self.text.get("multi_query") else number
        return Heads(number, self.head_dim, self.size("v_head_dim") or self.head_dim)

    @property
    def full_heads(self) -> Heads:
        """Gemma 4 gives its sliding layers' heads under the usual names, and the others as `global`."""
        plain, width = self._plain_heads, self.size("global_head_dim")
        return Heads(self.size("num_global_key_value_heads") or plain.number, width or plain.key, width or plain.value)

    @property
    def kv_layers(self) -> int:
        return self.layers.full + self.layers.sliding

    def kv_values(self, attention_tp: int) -> int:
        """The values that one rank stores for one token in one full layer."""
        if self.latent:
            return self.latent + self.size("qk_rope_head_dim")
        heads = self.full_heads
        return max(1, heads.number // attention_tp) * (heads.key + heads.value)

    @property
    def sliding_heads(self) -> Heads:
        plain = self._plain_heads
        number = self.size("swa_num_key_value_heads") or self.size(*_KV_HEAD_KEYS, under="attention_other_setting")
        key = self.size("swa_head_dim") or plain.key
        return Heads(number or plain.number, key, self.size("swa_v_head_dim") or key)

    @property
    def state_heads(self) -> int:
        kda = self.size("num_heads", under="linear_attn_config")
        return kda or self.size("linear_num_value_heads", "mamba_num_heads", "mamba_n_heads")

    def state_values(self, ranks: int) -> tuple[int, int]:
        """What one rank keeps for one request in one layer: the state itself, and the window of its convolution."""
        heads = self.state_heads
        if kernel := self.size("conv_L_cache"):
            return 0, self.hidden // ranks * (kernel - 1)
        if depth := self.size("head_dim", under="linear_attn_config"):  # KDA
            width, groups, kernel = depth, heads, self.size("short_conv_kernel_size", under="linear_attn_config")
        else:  # Gated DeltaNet or Mamba-2
            width = self.size("linear_value_head_dim", "mamba_head_dim", "mamba_d_head")
            width = width or self.size("mamba_expand") * self.hidden // max(heads, 1)
            depth = self.size("linear_key_head_dim", "ssm_state_size", "mamba_d_state")
            groups = self.size("linear_num_key_heads", "n_groups", "mamba_n_groups")
            kernel = self.size("linear_conv_kernel_dim", "conv_kernel", "mamba_d_conv")
        own = heads * width // ranks
        window = (own + 2 * -(-groups // ranks) * depth) * ((kernel or 4) - 1)
        return (own * depth, window) if own and depth else (0, 0)

    @property
    def indexed_layers(self) -> int:
        """The layers of sparse attention that keep an index. The others use an earlier layer's."""
        layers = range(self.layers.full)
        if marks := self.listed("indexer_types") or self.listed("index_topk_pattern"):
            return len(layers) - sum(mark in ("shared", "S") for mark in marks[: len(layers)])
        if self.size("cli_factor") > 1:
            return len(layers[:: self.size("cli_factor")])
        every, first = self.size("index_topk_freq") or 1, self.size("index_skip_topk_offset") or 2
        return sum(max(layer - first + 1, 0) % every == 0 for layer in layers)

    @property
    def vision_tower(self) -> tuple[int, int] | None:
        """The layers and the width that SGLang takes it to have."""
        tower = self.config.get("vision_config")
        if not isinstance(tower, dict):
            return None
        layers, width = families.VISION_TOWER.get(self.family, (24, 1024))
        return _size(tower, "num_hidden_layers") or layers, _size(tower, "hidden_size") or width

    @property
    def native_context(self) -> int:
        rope = self.text.get("rope_scaling") or self.text.get("rope_parameters") or {}
        stretches = "original_max_position_embeddings" not in rope and rope.get("rope_type") != "llama3"
        return int(self.size(*_CONTEXT_KEYS, "n_positions") * ((rope.get("factor") or 1) if stretches else 1))
