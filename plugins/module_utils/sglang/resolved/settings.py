"""The settings taken from a running engine. Its own report also holds keys and paths, so this is an allowlist."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

SETTINGS = (
    "version",
    "device",
    "dtype",
    "quantization",
    "kv_cache_dtype",
    "context_length",
    "max_total_num_tokens",
    "max_req_input_len",
    "max_running_requests",
    "max_queued_requests",
    "max_prefill_tokens",
    "chunked_prefill_size",
    "mem_fraction_static",
    "page_size",
    "schedule_policy",
    "tp_size",
    "pp_size",
    "dp_size",
    "ep_size",
    "attn_dp_size",
    "nnodes",
    "enable_dp_attention",
    "attention_backend",
    "prefill_attention_backend",
    "decode_attention_backend",
    "dsa_prefill_backend",
    "dsa_decode_backend",
    "sampling_backend",
    "grammar_backend",
    "moe_runner_backend",
    "moe_a2a_backend",
    "fp4_gemm_runner_backend",
    "fp8_gemm_runner_backend",
    "cuda_graph_backend_decode",
    "cuda_graph_backend_prefill",
    "enable_torch_compile",
    "enable_torch_symm_mem",
    "disable_custom_all_reduce",
    "disable_overlap_schedule",
    "disable_radix_cache",
    "speculative_algorithm",
    "speculative_num_steps",
    "speculative_eagle_topk",
    "speculative_num_draft_tokens",
    "speculative_adaptive",
    "max_mamba_cache_size",
    "mamba_radix_cache_strategy",
    "enable_hierarchical_cache",
    "hicache_size",
    "hicache_write_policy",
    "hicache_io_backend",
    "hicache_mem_layout",
    "hicache_storage_backend",
    "enable_multimodal",
    "mm_feature_transport",
    "reasoning_parser",
    "tool_call_parser",
)
_RESERVED_TOKENS = 6  # its longest prompt is this much shorter than the longest request that it can hold
# What SGLang 0.5.11 calls them.
OLD_NAMES = {
    "mamba_scheduler_strategy": "mamba_radix_cache_strategy",
    "nsa_prefill_backend": "dsa_prefill_backend",
    "nsa_decode_backend": "dsa_decode_backend",
}


def pick(server_info: Mapping[str, Any], models: Mapping[str, Any]) -> dict[str, Any]:
    """The listed settings, as they are in effect, from the bodies of /server_info and /v1/models."""
    states = _mappings(server_info.get("internal_states"))
    info = {**server_info, **(states[0] if states else {})}  # The scheduler changes some settings after the launcher.
    info.update({new: info[old] for old, new in OLD_NAMES.items() if old in info and new not in info})
    info.update(_cuda_graphs(info))
    if isinstance(info.get("attn_dp_size"), int):  # which has replaced the switch
        info["enable_dp_attention"] = bool(info.get("enable_dp_attention")) or info["attn_dp_size"] > 1
    widths = [state.get("effective_max_running_requests_per_dp") for state in states]
    if widths and all(isinstance(width, int) for width in widths):
        info["max_running_requests"] = sum(width or 0 for width in widths)
    for card in _mappings(models.get("data"))[:1]:
        info["context_length"] = card.get("max_model_len") or info.get("context_length")
    return {name: info[name] for name in SETTINGS if name in info and not isinstance(info[name], (dict, list))}


def pool_tokens(resolved: Mapping[str, Any]) -> int | None:
    """What its KV pool holds."""
    return resolved.get("max_total_num_tokens")


def longest_request(stated: int | None, resolved: Mapping[str, Any]) -> int | None:
    """SGLang states the model's context even where its KV pool is smaller, and refuses what the pool cannot hold."""
    limits = [stated or resolved.get("context_length"), pool_tokens(resolved)]
    if not limits[0]:
        return None
    if isinstance(resolved.get("max_req_input_len"), int):  # it also knows the pools of a hybrid model
        limits.append(resolved["max_req_input_len"] + _RESERVED_TOKENS)
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


def _cuda_graphs(info: Mapping[str, Any]) -> dict[str, Any]:
    config = info.get("cuda_graph_config")
    if isinstance(config, dict):
        phases = [phase for phase in ("decode", "prefill") if isinstance(config.get(phase), dict)]
        return {f"cuda_graph_backend_{phase}": config[phase].get("backend") for phase in phases}
    switches = (("decode", "disable_cuda_graph", "full"), ("prefill", "disable_piecewise_cuda_graph", "piecewise"))
    return {
        f"cuda_graph_backend_{phase}": "disabled" if info[switch] else backend
        for phase, switch, backend in switches
        if switch in info
    }


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
