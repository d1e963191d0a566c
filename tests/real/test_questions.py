"""The two questions to a build, put to real SGLang: its description, and its own checks of the shipped recipes.

It runs on the version in HEARTH_REAL_ENV, and needs nothing else of the scenario.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.spelling import spelt_for
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import questions
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.flags import to_argv
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.settings import SETTINGS
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

from tests.unit.sglang.fit.cases import RECIPES, SHAPES
from tests.unit.sglang.test_questions import CLASH

ENV = Path(os.environ["HEARTH_REAL_ENV"])
(VERSION,) = [path.stem.partition("-")[2] for path in ENV.glob("lib/*/site-packages/sglang-*.dist-info")]
NVFP4 = {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8", "group_size": 16, "exclude_modules": []}
WRONG = {
    "parser": ["--tool-call-parser", "qwen3_5"],
    "context": ["--context-length", "9000000"],
    "clash": CLASH,
}


def service(recipe):
    budget = {"sglang_cache_host_memory_gb": 400, "sglang_cache_disk_gb": 800} if "kimi" in recipe else {}
    entry = {"name": "primary", "recipe": recipe, "engine": {"version": VERSION}}
    (written,) = resolve({"sglang_services": [entry], **budget})["services"]
    return spelt_for({"description": shipped.description(VERSION)}, written)


def case(recipe, folder):
    spec = service(recipe)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(SHAPES[recipe]["config"]))
    args = {"model-path": str(folder), **spec["args"]}
    if spec["draft"]:
        args["speculative-draft-model-path"] = str(folder)
    for flag, file in spec["files"].items():
        (folder / file["name"]).write_text(file["content"])
        args[flag] = str(folder / file["name"])
    return {"argv": to_argv(args), "env": spec["env"]}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    cases = {recipe: case(recipe, folder / recipe) for recipe in RECIPES}
    for name, words in WRONG.items():
        cases[name] = {"argv": ["--model-path", str(folder / "glm-5-nvfp4"), *words], "env": {}}
    declaring = folder / "declaring"
    declaring.mkdir()
    (declaring / "config.json").write_text(json.dumps({"architectures": ["LlamaForCausalLM"], "model_type": "llama"}))
    (declaring / "hf_quant_config.json").write_text(json.dumps({"quantization": NVFP4}))
    cases["declaring"] = {"argv": ["--model-path", str(declaring)], "env": {}}
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho 97887\n")
    (folder / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    words = [ENV / "bin/python", "-B", Path(__file__).with_name("pretend_card.py"), questions.__file__]
    done = subprocess.run(words, input=json.dumps(cases), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_shipped_description_is_that_of_the_real_build(real):
    assert real["description"] == shipped.description(VERSION)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_passes_sglang_s_own_checks_and_is_read_as_it_is_meant(real, recipe):
    assert real["answers"][recipe].partition(" ")[0] == questions.PASSED
    args = service(recipe)["args"]
    assert {flag: real["parsed"][recipe][flag] for flag in args} == args


def test_the_modules_that_an_h200_compiled_for_the_example_are_foreseen(real):
    attention = (
        "batch_prefill_with_kv_cache_dtype_q_bf16_dtype_kv_e4m3_dtype_o_bf16_dtype_idx_i32_head_dim_qk_256_"
        "head_dim_vo_256_posenc_0_use_swa_False_use_logits_cap_False_f16qk_False_kv_stride_equal"
    )
    modules = json.loads(real["answers"]["qwen3.8-27b-fp8"].partition(" ")[2])
    assert [Path(each).name for each in modules] == ["sampling", attention]


def test_a_checkpoint_s_own_choice_of_an_fp8_cache_is_foreseen(real):
    assert "dtype_kv_e4m3" in real["answers"]["declaring"]


@pytest.mark.parametrize(
    ("name", "says"),
    [("parser", "invalid choice: 'qwen3_5'"), ("context", "9000000"), ("clash", "is incompatible with")],
)
def test_what_a_start_would_die_of_is_refused(real, name, says):
    assert real["answers"][name].startswith(questions.REFUSED) and says in real["answers"][name]


def test_no_tensor_can_be_put_on_a_card(real):
    assert "would have taken memory" in real["allocation"]


def test_the_settings_that_we_read_are_sglang_s(real):
    assert set(SETTINGS) - set(real["fields"]) <= {"version", "max_total_num_tokens", "max_req_input_len"}
