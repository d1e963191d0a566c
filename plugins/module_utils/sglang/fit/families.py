"""The architectures whose memory the estimate can work out, and what SGLang does for each beyond its config.json.

A family is an architecture's name without its task, as Qwen3Moe for Qwen3MoeForCausalLM.
"""

from __future__ import annotations

import re


def family_of(architecture: str) -> str:
    return re.sub(r"(For[A-Z]\w*|LMHeadModel|ChatModel|Model)$", "", architecture)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PLAIN = _names(
    "Apertus Arcee Baichuan BailingMoe BailingMoeV2 ChatGLM Cohere Cohere2 DeciLM Ernie4_5_ Ernie4_5_Moe Exaone Exaone4"
    " GPT2 GPTBigCode Gemma Gemma2 Gemma3 Glm4 Glm4Moe Glm4v Glm4vMoe Granite GraniteMoe IQuestCoder IQuestLoopCoder"
    " Idefics3 InternLM2 InternLM3 InternVL Llama Llava MiMo MiniMaxM2 Ministral3 Mistral Mistral3 Mixtral Nanbeige"
    " Olmo Olmo2 Olmo3 Olmoe Phi Phi3 PhiMoE Qwen2 Qwen2Moe Qwen2VL Qwen2_5_VL Qwen3 Qwen3Moe Qwen3VL Qwen3VLMoe"
    " SmolLM3 Solar StableLm Starcoder2"
)
LATENT = _names(
    "DeepseekV2 DeepseekV3 DeepseekV32 Glm4MoeLite GlmMoeDsa KimiK25 KimiK3 KimiK3Linear KimiLinear KimiVL"
    " LongcatFlash MiniCPM3 MistralLarge3"
)
# These keep a recurrent state for each request.
STATEFUL = _names(
    "FalconH1 GraniteMoeHybrid KimiK3 KimiK3Linear KimiLinear Lfm2 Lfm2Moe NemotronH Qwen3Next Qwen3_5 Qwen3_5Moe"
)
# These get a second, smaller pool for their sliding layers.
EARLY_SLIDING_POOL = _names("Gemma4 GptOss Llama4 MiMoV2 MiMoV2Flash Step3p5")
SLIDING_POOL = EARLY_SLIDING_POOL | _names("Gemma4Unified GraniteMoeSWA GraniteSWA Laguna Mellum Step3p7")
UNDERSTOOD = _PLAIN | LATENT | STATEFUL | SLIDING_POOL

# Images are off for these unless enable-multimodal is set.
TEXT_BY_DEFAULT = _names("Gemma3 Llama4")
EARLY_WITHOUT_PREFILL_GRAPHS = _names("DeepseekV32 GlmMoeDsa Qwen3Next")
MULTIMODAL_WITH_PREFILL_GRAPHS = _names("KimiK25 Qwen3_5 Qwen3_5Moe")

# What a family's configuration class assumes where config.json is silent.
HEAD_WIDTH = {"Gemma": 256, "Gemma2": 256, "Gemma3": 256, "Gemma4": 256, "Qwen3": 128, "NemotronH": 128}
VISION_TOWER = {"KimiK25": (27, 1152), "KimiK3": (27, 1024), "Qwen2VL": (24, 3584)}  # layers, width
