"""Models, cards and flags on which the estimate is compared with SGLang's own code.

tests/real/test_fit.py asks SGLang 0.5.23 about each case and holds sglang-0.5.23.json to its answers.
The sizes are those of each model's public config.json.
"""

import json
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.spelling import spelt_for
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.flags import to_argv
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve
from ansible_collections.hearth.sglang.plugins.plugin_utils.shipped import description

SHAPES = json.loads(Path(__file__).with_name("shapes.json").read_text())
RECIPES = [name for name in SHAPES if name != "about"]
RECORD = Path(__file__).with_name("sglang-0.5.23.json")
ROOM = 20 << 30  # what the weights are taken to leave
SLIDING, FULL = "sliding_attention", "full_attention"


def model(architecture, model_type, depth, hidden, heads, kv_heads, **more):
    sizes = {"num_hidden_layers": depth, "hidden_size": hidden, "num_attention_heads": heads}
    sizes = {key: size for key, size in {**sizes, "num_key_value_heads": kv_heads}.items() if size}
    usual = {"vocab_size": 131072, "max_position_embeddings": 131072, "dtype": "bfloat16"}
    return {"architectures": [architecture], "model_type": model_type, **usual, **sizes, **more}


def seeing(text, model_type, tower):
    text = dict(text)
    return {"architectures": text.pop("architectures"), "model_type": model_type, "text_config": text, **tower}


MLA = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
SIGLIP = {"vision_config": {"num_hidden_layers": 27, "hidden_size": 1152}}
# MiMo brings its own configuration class, for which Llama's stands in.
# fmt: off
MODELS = {
    **{name: SHAPES[name]["config"] for name in RECIPES},
    "llama": model("LlamaForCausalLM", "llama", 32, 4096, 32, 8),
    "stretched": model("LlamaForCausalLM", "llama", 32, 960, 16, 4,
        rope_scaling={"rope_type": "linear", "factor": 4.0}),
    "gpt-oss": model("GptOssForCausalLM", "gpt_oss", 24, 2880, 64, 8, head_dim=64, sliding_window=128,
        layer_types=[SLIDING, FULL] * 12),
    "gemma-3": seeing(model("Gemma3ForConditionalGeneration", "gemma3_text", 48, 3840, 16, 8, sliding_window=1024),
        "gemma3", SIGLIP),
    "gemma-4": seeing(model("Gemma4ForConditionalGeneration", "gemma4_text", 30, 2816, 16, 8, head_dim=256,
        global_head_dim=512, num_global_key_value_heads=2, attention_k_eq_v=True, sliding_window=1024,
        layer_types=([SLIDING] * 5 + [FULL]) * 5), "gemma4", SIGLIP),
    "llama-4": seeing(model("Llama4ForConditionalGeneration", "llama4_text", 48, 5120, 40, 8, head_dim=128,
        attention_chunk_size=8192), "llama4", {}),
    "mimo-v2": model("MiMoV2FlashForCausalLM", "llama", 48, 4096, 64, 4, head_dim=192, v_head_dim=128,
        swa_num_key_value_heads=8, swa_head_dim=192, swa_v_head_dim=128, sliding_window=128,
        hybrid_layer_pattern=[0, 1, 1, 1, 1] + [0, 1, 1, 1, 1, 1] * 7 + [0]),
    "nemotron-nano": model("NemotronHForCausalLM", "nemotron_h", 52, 2688, 32, 2, head_dim=128, mamba_num_heads=64,
        mamba_head_dim=64, ssm_state_size=128, n_groups=8, conv_kernel=4,
        hybrid_override_pattern="MEMEM*E" * 5 + "MEMEMEM*EMEMEMEME"),
    "nemotron-ultra": model("NemotronHForCausalLM", "nemotron_h", None, 8192, 64, 2, head_dim=128, mamba_num_heads=256,
        mamba_head_dim=64, ssm_state_size=128, n_groups=8, conv_kernel=4,
        layers_block_type=(["mamba", "moe"] * 3 + ["mamba", "attention", "moe"]) * 12),
    "falcon-h1": model("FalconH1ForCausalLM", "falcon_h1", 44, 3072, 12, 2, head_dim=128, mamba_n_heads=24,
        mamba_d_head=128, mamba_d_ssm=3072, mamba_d_state=256, mamba_n_groups=1, mamba_d_conv=4),
    "granite-4": model("GraniteMoeHybridForCausalLM", "granitemoehybrid", 40, 4096, 32, 8, mamba_n_heads=128,
        mamba_d_head=64, mamba_d_state=128, mamba_n_groups=1, mamba_d_conv=4, mamba_expand=2,
        layer_types=(["mamba"] * 5 + ["attention"] + ["mamba"] * 4) * 4),
    "lfm2": model("Lfm2ForCausalLM", "lfm2", 16, 2048, 32, 8, conv_L_cache=3, full_attn_idxs=[2, 5, 8, 10, 12, 14]),
    "kimi-linear": model("KimiLinearForCausalLM", "kimi_linear", 27, 2304, 32, 32, **MLA, linear_attn_config={
        "full_attn_layers": [4, 8, 12, 16, 20, 24, 27], "kda_layers": [n for n in range(1, 27) if n % 4],
        "num_heads": 32, "head_dim": 128, "short_conv_kernel_size": 4}),
    "glm-5.2": {**SHAPES["glm-5-nvfp4"]["config"], "index_topk_freq": 4, "index_skip_topk_offset": 3},
    "longcat": model("LongcatFlashForCausalLM", "longcat_flash", None, 6144, 64, None, num_layers=28, **MLA),
}
# fmt: on

MTP = {"speculative-algorithm": "EAGLE", "speculative-num-steps": 3, "speculative-eagle-topk": 1}
MTP["speculative-num-draft-tokens"] = 4
CARDS = {"4080": 16376, "5090": 32607, "l40s": 46068, "h100": 81559, "pro6000": 97887, "b200": 183359}  # MiB
LLAMA_FLAGS = (
    {"tp-size": 4},
    {"tp-size": 2, "pp-size": 2},
    {"tp-size": 8, "attn-dp-size": 4},
    {"tp-size": 8, "moe-a2a-backend": "deepep"},
    {"chunked-prefill-size": 2048},
    {"chunked-prefill-size": -1},
    {"max-running-requests": 4},
    {"max-total-tokens": 3000},
    {"disable-cuda-graph": True},
    {"cuda-graph-bs-decode": [1, 2, 400], "cuda-graph-max-bs-prefill": 700},
)
QWEN_FLAGS = (
    {},
    MTP,
    {**MTP, "max-mamba-cache-size": 22},
    {"mamba-ssm-dtype": "bfloat16", "mamba-full-memory-ratio": 0.5, "tp-size": 2},
    {**MTP, "mamba-radix-cache-strategy": "no_buffer"},
)


def shipped(recipe, **keys):
    return resolve({"sglang_services": [{"name": "primary", "recipe": recipe, **keys}]})["services"][0]


def cases():
    """Each case's name, with its model's configuration, its card and its flags."""
    rows = [("llama", card, {}) for card in CARDS] + [("llama", "h100", flags) for flags in LLAMA_FLAGS]
    rows += [("qwen3.6-27b-mtp", "h100", flags) for flags in QWEN_FLAGS]
    rows += [(name, "h100", {"tp-size": tp}) for name in MODELS if name not in (*RECIPES, "llama") for tp in (1, 4)]
    rows += [("gpt-oss", "5090", {"disable-radix-cache": True, "max-running-requests": 8})]
    rows += [("glm-5.2", "pro6000", {"kv-cache-dtype": "fp8_e4m3", **MTP})]
    found = {" ".join([name, card, *to_argv(flags)]): (name, card, flags) for name, card, flags in rows}
    for recipe in RECIPES:  # with the fraction left to SGLang
        written = shipped(recipe, engine="0.5.23", args={"mem-fraction-static": None})
        flags = spelt_for({"description": description("0.5.23")}, written)["args"]
        found[f"recipe {recipe}"] = (recipe, "pro6000", flags)
    return {case: (MODELS[name], CARDS[card], flags) for case, (name, card, flags) in found.items()}
