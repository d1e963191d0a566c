import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit import parameters
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import LONGER_CONTEXT, estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.model import Model
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.sglang.fit.cases import MLA, MODELS, MTP, SHAPES, shipped

RTX_PRO_6000 = {"memory_total": 97_887 << 20, "bandwidth": 1.792e12, "compute_capability": "12.0"}
SMALL_CARD = {"memory_total": 24 << 30, "bandwidth": None}
H100 = {"memory_total": 81_559 << 20, "compute_capability": "9.0"}
EARLY = {"version": "0.5.11"}
GIB = 1 << 30
LLAMA_8B = {
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
STEP = {
    **LLAMA_8B,
    "architectures": ["Step3p5ForCausalLM"],
    "num_attention_heads": 64,
    "head_dim": 128,
    "num_key_value_heads": None,
    "num_attention_groups": 4,
    "attention_other_setting": {"num_attention_heads": 96, "num_attention_groups": 8},
    "layer_types": ["full_attention", "sliding_attention"] * 17,  # the last two are for MTP
}


def described(model, size=16e9):
    shape = SHAPES[model] if isinstance(model, str) else {"config": model, "file_bytes": size}
    files = [{"path": "model.safetensors", "size": int(shape["file_bytes"])}, {"path": "tokenizer.json", "size": 10**7}]
    return {"config": shape["config"], "quantization_config": shape.get("quantization_config"), "files": files}


def fit(model, args=None, gpus=(RTX_PRO_6000,), size=16e9, draft=None, **service):
    service = {"name": "primary", "device": "cuda", "args": args or {}, "engine": {"version": "0.5.23"}, **service}
    return estimate(service, described(model, size), list(gpus), draft)


def found(result):
    return {finding["code"]: finding["level"] for finding in result["findings"]}


def recipe(name, gpu=RTX_PRO_6000, **keys):
    """The shipped recipe on its cards. Kimi's draft is one layer of the model's width, with its own embeddings."""
    service = shipped(name, **keys)
    draft = described({"num_hidden_layers": 1, "hidden_size": 7168, "num_attention_heads": 64, "head_dim": 128}, 6e9)
    return estimate(service, described(name), [gpu], draft if service["draft"] else None)


@pytest.mark.parametrize(
    ("name", "per_token", "findings"),
    [
        ("qwen3.8-27b-fp8", (16 + 1) * 4 * 512, {}),
        ("qwen3.5-397b-nvfp4", 15 * 1 * 512, {}),
        ("kimi-k2.5-int4", 61 * 576 * 2 + 8 * 256 * 2, {}),
        ("glm-5-nvfp4", 78 * (656 + 132), {}),
        ("qwen3.6-27b-mtp", (16 + 1) * 4 * 512 * 2, {"fit-context": "warning"}),
    ],
)
def test_each_shipped_recipe_fits_its_cards(name, per_token, findings):
    result = recipe(name)
    assert (result["kv_bytes_per_token"], found(result)) == (per_token, findings)
    assert result["kv_pool_bytes"] == per_token * result["kv_tokens"]
    assert f"{per_token:,} B" in "\n".join(result["lines"])


def test_kimi_as_its_users_logs_have_it():
    """With a fraction of 0.94 and no draft they report 73.6 GiB of weights a rank, and 170K to 232K tokens."""
    result = fit("kimi-k2.5-int4", {"tp-size": 8, "mem-fraction-static": 0.94})
    assert result["weights_per_gpu"] / GIB == pytest.approx(73.6, rel=0.01)
    assert 170_000 < result["kv_tokens"] < 232_000


def test_kimi_is_refused_with_the_default_fraction():
    unset = dict.fromkeys(("mem-fraction-static", "cuda-graph-max-bs-decode", "cuda-graph-backend-prefill"))
    assert found(recipe("kimi-k2.5-int4", args=unset)) == {"fit-weights": "error"}


def test_what_died_on_an_h100_is_refused():
    result = recipe("qwen3.6-27b-mtp", H100, args={"max-running-requests": None, "mem-fraction-static": None})
    assert result["memory_fraction"] == pytest.approx(0.731, abs=0.006)
    assert found(result) == {"fit-weights": "error"}
    assert "Lower max-running-requests" in result["findings"][0]["message"]


def test_what_started_on_an_h100():
    """SGLang 0.5.11, with dummy weights of 51.1 GiB and a draft of 5.5 GiB, made 134,688 tokens and 51 state slots."""
    result = recipe("qwen3.6-27b-mtp", H100, args={"max-running-requests": 4, "mem-fraction-static": 0.88})
    assert result["kv_tokens"] == pytest.approx(134_688, rel=0.025)
    assert result["state_pool_bytes"] == 51 * 153_944_064
    assert result["weights_per_gpu"] / GIB == pytest.approx(51.1 + 5.5, rel=0.01)
    assert found(result) == {"fit-context": "warning"}
    assert "will start" not in str(result)


def test_an_early_engine_loads_the_draft_outside_its_budget():
    args = {**MTP, "max-running-requests": 4, "mem-fraction-static": 0.97, "context-length": 8192}
    assert found(fit("qwen3.6-27b-mtp", args, [H100], engine=EARLY)) == {"fit-spare": "error"}
    assert found(fit("qwen3.6-27b-mtp", args, [H100])) == {}


@pytest.mark.parametrize(
    ("engine", "level"),
    [
        (EARLY, "error"),
        ({"version": "0.5.9"}, "warning"),
        ({"git": "/src", "ref": "v0.5.11"}, "error"),
        ({"version": "0.5.17"}, "warning"),
        ({"version": "1.0.1"}, None),
        ({"image": "a/b:1"}, None),
    ],
)
def test_pools_refuse_only_a_checked_version_and_weights_refuse_any(engine, level):
    args = {**MTP, "context-length": 8192, "mem-fraction-static": 0.85}
    assert found(fit("qwen3.6-27b-mtp", args, [H100], engine=engine)).get("fit-weights") == level
    assert found(fit("qwen3.6-27b-mtp", {"mem-fraction-static": 0.4}, engine=engine)) == {"fit-weights": "error"}


@pytest.mark.parametrize("version", ["0.5.23.post1", "0.5.23+fork", "1.0.1", "9.0.0", "0.0.0.dev0", None])
def test_an_unchecked_version_gets_the_newest_sums_and_only_the_limits_refuse_it(version):
    engine, crowded = {"version": version}, {"max-mamba-cache-size": 5000}
    checked, unchecked = fit("qwen3.6-27b-mtp", crowded), fit("qwen3.6-27b-mtp", crowded, engine=engine)
    assert (found(checked), found(unchecked)) == ({"fit-weights": "error"}, {"fit-weights": "warning"})
    assert unchecked["memory_fraction"] == checked["memory_fraction"]
    assert found(fit(LLAMA_8B, size=120e9, engine=engine)) == {"fit-weights": "error"}
    impossible = found(fit(LLAMA_8B, {"tp-size": 3, "context-length": 9000}, engine=engine))
    assert impossible == {"fit-tp-heads": "error", "fit-context-native": "error"}


@pytest.mark.parametrize(
    ("config", "args", "cause"),
    [
        ({"architectures": ["NovelForCausalLM"]}, {}, "NovelForCausalLM"),
        ({"architectures": ["DeepseekV4ForCausalLM"], "compress_ratios": [4, 128]}, {}, "DeepseekV4"),
        ({"sparse_attention_config": {"sparse_index_dim": 128}}, {}, "sparse_attention_config"),
        ({"layer_types": ["full_attention", "novel_attention"] * 16}, {}, "novel_attention"),
        ({"layer_types": ["linear_attention", "full_attention"] * 16}, {}, "recurrent states"),
        ({"architectures": ["Qwen3NextForCausalLM"]}, {}, "recurrent states"),
        ({"block_configs": [{"attention": {"n_heads_in_group": n}} for n in (4, 8)]}, {}, "its own heads"),
        (MLA, {}, "unusual"),
        ({"num_hidden_layers": None}, {}, "attention's shape"),
        ({}, MTP, "speculation"),
        ({}, {"speculative-algorithm": "DFLASH"}, "DFLASH"),
        ({}, {"kv-cache-dtype": "nvfp4"}, "nvfp4"),
        ({}, {"tp-size": 2, "dcp-size": 2}, "dcp-size"),
        ({}, {"enable-hisparse": True}, "enable-hisparse"),
    ],
)
def test_what_is_not_understood_gets_no_number(config, args, cause):
    result = fit({**LLAMA_8B, **config}, args)
    (finding,) = result["findings"]
    assert (finding["level"], "not estimated" in finding["message"], cause in finding["message"]) == (
        "warning",
        True,
        True,
    )
    assert {result[key] for key in ("kv_tokens", "kv_bytes_per_token", "kv_pool_bytes", "state_pool_bytes")} == {None}


@pytest.mark.parametrize("flag", ["enable-paged-experts", "kt-weight-path", "offload-group-size", "a-forks-offload"])
def test_weights_that_need_not_be_on_the_card_refuse_nothing(flag):
    result = fit(LLAMA_8B, {flag: 2}, size=500e9)
    assert (found(result), result["bandwidth_limit"]) == ({"fit-unknown": "warning"}, None)


def test_a_flag_at_its_default_is_no_mystery():
    assert found(fit(LLAMA_8B, {"dcp-size": 1, "disaggregation-mode": "null", "cpu-offload-gb": 1})) == {}


def test_mxfp4_experts_are_padded_on_blackwell():
    config = {**MODELS["gpt-oss"], "num_local_experts": 32, "intermediate_size": 2880}
    model = {**described(config, 13.76e9), "quantization_config": {"quant_method": "mxfp4"}}
    hopper, blackwell = (estimate({"name": "x", "args": {}}, model, [gpu]) for gpu in (H100, RTX_PRO_6000))
    experts = 24 * 32 * 3 * 4.25 / 8
    assert hopper["weights_per_gpu"] == 13.76e9
    assert blackwell["weights_per_gpu"] == pytest.approx(13.76e9 + experts * (3072 * 2944 - 2880 * 2880))


@pytest.mark.parametrize(
    ("name", "total", "active"),
    [("qwen3.5-397b-nvfp4", 397e9, 17e9), ("kimi-k2.5-int4", 1030e9, 32e9), ("glm-5-nvfp4", 744e9, 40e9)],
)
def test_parameter_counts_match_the_published_ones(name, total, active):
    model = Model(SHAPES[name]["config"], described(name))
    shared = parameters.shared(model) + parameters.embedding(model)
    assert shared + parameters.experts(model) == pytest.approx(total, rel=0.02)
    chosen = parameters.experts(model) * model.size("num_experts_per_tok") / model.experts
    assert shared + chosen == pytest.approx(active, rel=0.04)


def test_the_bandwidth_limit():
    assert fit("glm-5-nvfp4", {"tp-size": 8})["bandwidth_limit"] == pytest.approx(309, rel=0.1)  # its operator's sum
    one = fit(LLAMA_8B)["bandwidth_limit"]
    assert one == pytest.approx(1792 / 16)
    assert (
        fit(LLAMA_8B, {"pp-size": 2})["bandwidth_limit"] == one == fit(LLAMA_8B, {"tp-size": 2})["bandwidth_limit"] / 2
    )
    assert fit(LLAMA_8B, gpus=[SMALL_CARD])["bandwidth_limit"] is None


@pytest.mark.parametrize(
    ("model", "args", "cause"),
    [
        ("qwen3.5-397b-nvfp4", {"tp-size": 2}, "nothing for the KV cache"),
        ("qwen3.6-27b-mtp", {"mem-fraction-static": 0.4}, "Raise mem-fraction-static"),
        ("qwen3.6-27b-mtp", {"max-mamba-cache-size": 1000}, "Lower max-mamba-cache-size"),
        ("qwen3.6-27b-mtp", {"max-mamba-cache-size": 4}, "one running request takes 5"),
        (STEP, {"tp-size": 64}, "96 attention heads"),
        ("qwen3.5-397b-nvfp4", {"tp-size": 6}, "32 attention heads. Sizes that can: 1, 2, 4, 8, 16."),
        ("qwen3.6-27b-mtp", {"tp-size": 3}, "4 KV heads"),
        ("qwen3.8-27b-fp8", {"context-length": "384Ki"}, LONGER_CONTEXT),
    ],
)
def test_what_cannot_work_is_refused_unless_overridden(model, args, cause):
    (finding,) = fit(model, args)["findings"]
    assert finding["level"] == "error" and cause in finding["message"] and "primary" in finding["message"]
    assert found(fit(model, args, ignore_fit=True)) == {finding["code"]: "warning"}


def test_the_doubtful_only_warns():
    def on_a_small_card(size):
        return found(fit(LLAMA_8B, {"mem-fraction-static": 0.9, "context-length": 1024}, [SMALL_CARD], size))

    assert [on_a_small_card(size) for size in (20e9, 21.8e9, 22.5e9, 23e9)] == [
        {},
        {"fit-tight": "warning"},
        {"fit-weights": "warning"},
        {"fit-weights": "error"},
    ]
    assert found(fit(LLAMA_8B, {"max-total-tokens": 4096})) == {"fit-context": "warning"}
    assert found(fit({"model_type": "novel"})) == {"fit-unknown": "warning"}
    assert found(fit({"model_type": "novel"}, size=500e9))["fit-weights"] == "error"
    assert found(fit({"ple_layer_ids": [2]}, size=500e9))["fit-weights"] == "warning"


def test_the_smallest_card_decides():
    assert found(fit("qwen3.6-27b-mtp", {"tp-size": 1}, [RTX_PRO_6000, SMALL_CARD])) == {"fit-weights": "error"}


def test_a_cluster_divides_by_all_its_ranks():
    cluster = {"hosts": ["a", "b"], "rank": 0, "address": "a:1"}
    result = fit("glm-5-nvfp4", {"tp-size": 8}, [RTX_PRO_6000] * 4, cluster=cluster)
    assert result == fit("glm-5-nvfp4", {"tp-size": 8}, [RTX_PRO_6000] * 8)


def test_without_gpus_the_shape_is_still_checked():
    assert found(fit("kimi-k2.5-int4", gpus=[])) == {}
    assert found(fit(LLAMA_8B, {"tp-size": 3}, gpus=[])) == {"fit-tp-heads": "error"}
    assert found(fit(LLAMA_8B, {"tp-size": 3}, gpus=[], device="cpu")) == {}


@pytest.mark.parametrize(
    ("config", "args", "weights"),
    [
        ({"torch_dtype": "float32"}, {}, 8e9),
        ({}, {"quantization": "fp8"}, 8e9),
        ({}, {"tp-size": 2, "pp-size": 2}, 4e9),
        ({}, {"cpu-offload-gb": 4}, 16e9 - 4 * 2**30),
    ],
)
def test_loading_changes_the_size(config, args, weights):
    assert fit({**LLAMA_8B, **config}, args)["weights_per_gpu"] == weights


@pytest.mark.parametrize(
    ("config", "args", "layers_and_heads"),
    [
        ({}, {}, 32 * 8),
        ({}, {"tp-size": 16}, 32 * 1),
        (STEP, {"swa-full-tokens-ratio": 0.5}, 16 * 4 + 8 * 8),
        (STEP, {"swa-full-tokens-ratio": 0.5, "enable-hierarchical-cache": True}, 16 * 4 + 16 * 8),
        ({}, {"tp-size": 2, "pp-size": 2}, 16 * 4),
        ({}, {"tp-size": 4, "dp-size": 4, "enable-dp-attention": True}, 32 * 8),
        ({}, {"tp-size": 4, "attn-dp-size": 2}, 32 * 4),
        ({"num_key_value_heads": None, "block_configs": [{"attention": {"n_heads_in_group": 8}}, {}]}, {}, 32 * 4),
        ({"num_hidden_layers": None, "layer_types": ["full_attention"] * 20}, {}, 20 * 8),
        ({"architectures": ["IQuestLoopCoderForCausalLM"], "loop_num": 2}, {}, 64 * 8),
        ({"layer_types": ["sliding_attention", "full_attention"] * 16}, {}, 32 * 8),
        (
            {"layer_types": ["sliding_attention", "full_attention"] * 16, "architectures": ["GptOssForCausalLM"]},
            {"swa-full-tokens-ratio": 0.5},
            24 * 8,
        ),
    ],
)
def test_kv_bytes(config, args, layers_and_heads):
    assert fit({**LLAMA_8B, **config}, args)["kv_bytes_per_token"] == layers_and_heads * 2 * 128 * 2


def test_dsa_keeps_16_bits_before_blackwell():
    hopper = {**RTX_PRO_6000, "compute_capability": "9.0"}
    assert fit("glm-5-nvfp4", {"tp-size": 8}, [hopper])["kv_bytes_per_token"] == 78 * (1152 + 132)


def test_dsa_keeps_no_scales_on_a_b200():
    b200 = {**RTX_PRO_6000, "compute_capability": "10.0"}
    assert fit("glm-5-nvfp4", {"tp-size": 8}, [b200])["kv_bytes_per_token"] == 78 * (576 + 132)


def test_data_parallel_attention_copies_the_shared_weights():
    plain, copied = (fit("glm-5-nvfp4", {"tp-size": 8, "attn-dp-size": n})["weights_per_gpu"] for n in (1, 8))
    assert 25e9 < copied - plain < 32e9


def test_a_draft_model_counts():
    draft = described({**LLAMA_8B, "num_hidden_layers": 1}, size=1e9)
    result = fit(LLAMA_8B, {"speculative-algorithm": "EAGLE3"}, draft=draft)
    assert (result["weights_per_gpu"], result["kv_bytes_per_token"]) == (17e9, 33 * 8 * 256 * 2)


@pytest.mark.parametrize(
    ("override", "refused"),
    [
        ({"text_config": {"max_position_embeddings": 400_000}}, False),
        ('{"text_config": {"rope_parameters": {"rope_type": "yarn", "factor": 2}}}', False),
        ({"text_config": {"rope_scaling": {"factor": 2, "original_max_position_embeddings": 262144}}}, True),
    ],
)
def test_an_override_can_lengthen_the_native_context(override, refused):
    result = fit("qwen3.8-27b-fp8", {"context-length": 393216, "json-model-override-args": override})
    assert ("fit-context-native" in found(result)) == refused


def test_a_split_through_quantization_blocks():
    model = {
        **described("glm-5-nvfp4"),
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    }
    for args, findings in (({"tp-size": 32}, {"fit-tp-blocks": "warning"}), ({"tp-size": 32, "ep-size": 2}, {})):
        assert found(estimate({"name": "x", "args": args}, model, [])) == findings


@pytest.mark.parametrize("args", [{"tp-size": "many"}, {"json-model-override-args": "{"}])
def test_a_bad_value_names_the_service_and_the_flag(args):
    with pytest.raises(HearthError, match=f"primary: {next(iter(args))}"):
        fit(LLAMA_8B, args)


KEYS = [*SHAPES["glm-5-nvfp4"]["config"], *SHAPES["qwen3.5-397b-nvfp4"]["config"]["text_config"]]


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(
    st.dictionaries(st.sampled_from(KEYS[1:]), st.none() | st.integers(-1, 70) | st.just([1, 2]), max_size=12),
    st.integers(1, 16),
)
def test_an_odd_configuration_still_gets_an_answer(config, tp):
    result = fit({**LLAMA_8B, **config}, {"tp-size": tp, **MTP})
    assert result["weights_per_gpu"] > 0 and result["lines"]


def test_what_real_sglang_allocated_for_smollm2():
    """The figures, in GiB, are from /server_info of SGLang 0.5.23 on a CPU, with a pool of 8,192 tokens."""
    config = {"num_hidden_layers": 32, "hidden_size": 960, "num_attention_heads": 15, "num_key_value_heads": 5}
    result = fit(config, {"max-total-tokens": 8192}, gpus=[], size=723_674_912, device="cpu")
    assert result["kv_tokens"] * result["kv_bytes_per_token"] / 2**30 == pytest.approx(0.313, abs=0.001)
    assert result["weights_per_gpu"] / 2**30 == pytest.approx(0.678, rel=0.01)
