"""The expected bytes are worked out here as SGLang's host pools do it, from each model's published dimensions."""

import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import cache_size as api
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.model import Model
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache.tier import DISK_BOUND
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

OLD, NEW = "0.5.11", "0.5.23"
SMOL = {"num_hidden_layers": 32, "hidden_size": 960, "num_attention_heads": 15, "num_key_value_heads": 5}
QWEN = {
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "text_config": {
        "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"] * 16,
        "num_attention_heads": 24,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "linear_num_value_heads": 48,
        "mtp_num_hidden_layers": 1,
    },
}
KIMI = {"num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64}
GLM = {**KIMI, "num_hidden_layers": 78, "index_topk": 2048, "index_head_dim": 128, "num_nextn_predict_layers": 1}
DRAFT = {"num_hidden_layers": 1, "num_attention_heads": 64, "head_dim": 128}
MTP = {"speculative-algorithm": "EAGLE"}
SMOL_POOL = {"kv_tokens": 100_000, "kv_bytes_per_token": 40_960}  # 4.1 GB


def sizing(config, version, memory=400, disk=None, ranks=8, draft=None, **keys):
    service = {"name": "a", "model": "o/m", "gpus": list(range(ranks)), **keys}
    variables = {"sglang_services": [service], "sglang_cache_host_memory_gb": memory, "sglang_cache_disk_gb": disk}
    (spec,) = resolve(variables)["services"]
    return api.Sizing(spec, ranks, version, Model(config, {}), Model(draft or {}, {}))


def levels(sized, pools):
    return {each["code"]: each["level"] for each in sized.findings(pools)}


@pytest.mark.parametrize(
    ("config", "version", "keys", "for_each_gb"),
    [
        (SMOL, OLD, {}, 1),
        (QWEN, NEW, {"args": MTP}, 1),
        (QWEN, None, {}, 1),
        (QWEN, OLD, {}, 2),
        (QWEN, "0.5.17.post1", {}, 2),
        (QWEN, OLD, {"args": MTP}, 2 + 1 / 16),
        (GLM, NEW, {"args": MTP}, 1 + 132 / 576),
        (GLM, OLD, {"args": {"kv-cache-dtype": "bfloat16"}}, 1 + 132 / 1152),
        (KIMI, NEW, {}, 1),
        (KIMI, NEW, {"draft": DRAFT}, 1 + 8 * 256 / (61 * 576)),
    ],
)
def test_the_size_is_the_largest_that_keeps_the_budget(config, version, keys, for_each_gb):
    size = sizing(config, version, **keys).service["args"]["hicache-size"]
    assert 8 * size * for_each_gb <= 400 < 8 * (size + 1) * for_each_gb


@pytest.mark.parametrize(("config", "version"), [(SMOL, OLD), (SMOL, NEW), (QWEN, NEW), (KIMI, NEW)])
def test_a_service_that_kept_its_budget_is_unchanged_and_so_keeps_its_release(config, version):
    sized = sizing(config, version)
    assert sized.service == sized.asked and sized.findings({}) == []


def test_a_size_given_without_a_budget_stays_and_claims_what_it_really_takes():
    service = sizing(QWEN, OLD, memory=None, cache=True, args={"hicache-size": 40}).service
    assert (service["args"]["hicache-size"], service["cache"]) == (40, {"host_memory_gb": 640})


def test_a_budget_below_the_smallest_size_is_refused():
    (finding,) = sizing(QWEN, OLD, memory=8).findings({})
    assert (finding["level"], finding["code"]) == ("error", "cache-budget") and "16 GB or more" in finding["message"]
    assert levels(sizing(QWEN, "0.5.12", memory=8), {}) == {"cache-budget": "warning"}


@pytest.mark.parametrize(
    ("config", "version", "args", "bound"),
    [
        (SMOL, NEW, {}, "100000M"),
        (KIMI, NEW, {}, "800000M"),
        (KIMI, NEW, {"pp-size": 2}, "400000M"),
        (KIMI, NEW, {"dp-size": 4, "enable-dp-attention": True}, "200000M"),
        ({**KIMI, "linear_attn_config": {"full_attn_layers": [4]}}, NEW, {}, "100000M"),
    ],
)
def test_the_disk_is_divided_among_the_ranks_that_write(config, version, args, bound):
    assert sizing(config, version, disk=800, args=args).service["env"][DISK_BOUND] == bound


@pytest.mark.parametrize(
    ("config", "version", "args", "page", "warned"),
    [
        (SMOL, OLD, {}, 64, False),
        (SMOL, NEW, {"page-size": 16}, 16, False),
        (QWEN, NEW, {}, 64, False),
        (QWEN, OLD, {"mamba-scheduler-strategy": "extra_buffer"}, 64, False),
        (GLM, NEW, {}, None, False),
        (QWEN, OLD, {}, None, True),
        (SMOL, NEW, {"chunked-prefill-size": 1000}, None, True),
        (SMOL, NEW, {**MTP, "speculative-eagle-topk": 4}, None, True),
    ],
)
def test_a_disk_tier_gets_no_file_for_each_token_unannounced(config, version, args, page, warned):
    sized = sizing(config, version, disk=800, args=args)
    assert sized.service["args"].get("page-size") == page
    assert ("cache-small-pages" in levels(sized, {})) == warned


@pytest.mark.parametrize(
    ("version", "memory", "keys", "level"),
    [
        (OLD, 6, {}, None),
        (OLD, 4, {}, "warning"),
        (OLD, 4, {"args": {"max-total-tokens": 100_000}}, "error"),
        (OLD, 3, {"gates": {"cache": {"skip": "No."}}}, "error"),
        (NEW, 3, {}, "error"),
        (None, 3, {}, "warning"),
        ("1.0.1", 3, {}, "warning"),
        ("0.5.17", 3, {}, "warning"),
        (NEW, 3, {"gates": {"cache": {"skip": "No."}}}, "warning"),
        (NEW, 3, {"ignore_fit": True}, "warning"),
        ("0.0.0.dev0", 3, {}, "warning"),
        (OLD, None, {"cache": True, "args": {"hicache-ratio": 1}}, "error"),
        (OLD, None, {"cache": True}, None),
    ],
)
def test_a_cache_no_larger_than_the_device_pool_is_reported(version, memory, keys, level):
    assert levels(sizing(SMOL, version, memory, ranks=1, **keys), SMOL_POOL).get("cache-too-small") == level


@pytest.mark.parametrize(("version", "budget"), [(OLD, 36), (NEW, 13)])
def test_recurrent_states_count_and_the_budget_that_is_named_is_enough(version, budget):
    pools = {"kv_tokens": 1000, "kv_bytes_per_token": 10**6, "state_pool_bytes": 20 * 10**9}
    small = sizing(QWEN, version, budget, ranks=1).findings(pools)[-1]
    assert (small["code"], small["level"]) == ("cache-too-small", "error")
    named = int(small["message"].split("host_memory_gb to ")[1].split()[0])
    assert "cache-too-small" not in levels(sizing(QWEN, version, named, ranks=1), pools)


@pytest.mark.parametrize(("args", "level"), [({}, "error"), ({"max-total-tokens": 32768}, None)])
def test_the_device_pool_comes_from_the_fit_estimate(args, level):
    config = {**SMOL, "architectures": ["LlamaForCausalLM"], "model_type": "llama", "max_position_embeddings": 8192}
    sized = sizing(config, OLD, 6, ranks=1, args=args, engine={"version": OLD})
    described = {"config": config, "files": [{"path": "model.safetensors", "size": 724 * 10**6}]}
    pools = estimate(sized.service, described, [{"memory_total": 81559 * 2**20, "compute_capability": "9.0"}])
    assert levels(sized, pools).get("cache-too-small") == level


def test_the_shape_is_read_from_the_checkpoint(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(QWEN))
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    service, folder = sizing(QWEN, OLD, 6, ranks=1).asked, {"spec": {"path": str(tmp_path)}}
    assert api.size(service, ["GPU-0"], OLD, {"model": folder}, tmp_path, {}).service["args"]["hicache-size"] == 3
    (tmp_path / "config.json").unlink()
    assert api.size(service, ["GPU-0"], OLD, {"model": folder}, tmp_path, {}) is None
