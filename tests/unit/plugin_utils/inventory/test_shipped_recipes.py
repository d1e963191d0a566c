"""The five GPU recipes, against what their operators reported and against SGLang's recorded descriptions."""

import functools
import json
import operator

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.spelling import findings, spelt_for
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

MTP = {"speculative-num-steps": 3, "speculative-eagle-topk": 1, "speculative-num-draft-tokens": 4}
REPORTED = {
    "qwen3.8-27b-fp8": {
        **MTP,
        "tp-size": 1,
        "context-length": 393216,
        "max-running-requests": 1,
        "chunked-prefill-size": 2048,
        "kv-cache-dtype": "fp8_e4m3",
        "mem-fraction-static": 0.85,
        "max-mamba-cache-size": 5,
        "mm-feature-transport": "cpu",
        "default-chat-template-kwargs": {"enable_thinking": False},
        "disable-radix-cache": True,
    },
    "qwen3.5-397b-nvfp4": {"tp-size": 8, "quantization": "modelopt_fp4", "tool-call-parser": "qwen3_coder"},
    "kimi-k2.5-int4": {"tp-size": 8, "reasoning-parser": "kimi_k2", "enable-hierarchical-cache": True},
    "glm-5-nvfp4": {"tp-size": 8, "context-length": 202752},
    "qwen3.6-27b-mtp": {"speculative-num-steps": 3},
}
REMOVED = "SGLANG_USE_CUDA_IPC_TRANSPORT"


def build_of(version):
    return {"version": version, "description": shipped.description(version)}


def wanted(recipe, budget=None, **keys):
    services = [{"name": "primary", "recipe": recipe, **keys}]
    return resolve({"sglang_services": services, "sglang_cache_host_memory_gb": budget})


@pytest.mark.parametrize("recipe", REPORTED)
def test_one_line_gives_the_reported_flags_and_says_that_it_is_untested(recipe):
    result = wanted(recipe)
    assert result["services"][0]["args"].items() >= REPORTED[recipe].items()
    assert sum(f"Recipe {recipe} has not run on hardware" in note for note in result["notes"]) == 1


@pytest.mark.parametrize("recipe", REPORTED)
def test_on_its_own_version_a_recipe_runs_as_it_is_written(recipe):
    (service,) = wanted(recipe)["services"]
    build = build_of(service["engine"].get("version", "0.5.23"))
    assert (findings(build, service), spelt_for(build, service)) == ([], service)


@pytest.mark.parametrize("recipe", [*REPORTED, "smollm2-cpu", "smollm2-gpu"])
def test_the_newest_version_has_no_objection(recipe):
    (service,) = wanted(recipe, engine={"version": "1.0.1"})["services"]
    assert [each for each in findings(build_of("1.0.1"), service) if each["level"] != "info"] == []


def test_a_recipe_s_variable_is_left_out_only_where_another_engine_has_removed_it():
    def on(version, **keys):
        engine = {"version": version, "check_flags_on_host": True}
        (service,) = wanted("qwen3.8-27b-fp8", engine=engine, **keys)["services"]
        kept = REMOVED in spelt_for(build_of(version), service)["env"]
        return kept, [each["level"] for each in findings(build_of(version), service)]

    assert on("0.5.23") == (True, [])
    assert on("1.0.1") == (False, ["info"])
    assert on("1.0.1", env={REMOVED: "0"}) == (True, ["error"])


@pytest.mark.parametrize("recipe", REPORTED)
def test_what_is_marked_as_reported_is_in_the_recipe(recipe):
    document = yaml.safe_load((shipped.ROOT / "recipes" / f"{recipe}.yml").read_text())
    for place in document["status"]["reported"]:
        assert functools.reduce(operator.getitem, place.split("."), document)


@pytest.mark.parametrize("recipe", REPORTED)
def test_each_must_pass_the_text_gates(recipe):
    gates = wanted(recipe)["services"][0]["gates"]
    blocking = {gate for gate, options in gates.items() if options["blocking"] and not options["skip"]}
    assert blocking >= {"health", "tool_calls", "retrieval", "json", "coding", "admission", "speed"}
    assert ("responses" in blocking) == (recipe != "qwen3.6-27b-mtp")


@pytest.mark.parametrize("recipe", REPORTED)
def test_no_gate_judges_greedy_thinking(recipe):
    (service,) = wanted(recipe)["services"]
    thinks = "default-chat-template-kwargs" not in service["args"]
    judged = [
        gate
        for gate, options in service["gates"].items()
        if not options["skip"] and gate not in ("speed", "completions", "fidelity")
    ]
    for gate in judged if thinks else ("tool_calls", "responses"):
        sampling = service["gates"][gate]["extra_body"]
        assert sampling["temperature"] >= 0.6 and sampling["seed"] == 0


def test_kimi_reaches_the_batch_at_which_it_stops_speculating():
    (service,) = wanted("kimi-k2.5-int4")["services"]
    table = json.loads(service["files"]["speculative-adaptive-config"]["content"])
    assert min(int(batch) for batch, row in table.items() if row["candidate_steps"] == [0]) < 48
    assert service["args"]["speculative-num-steps"] in table["1"]["candidate_steps"]
    assert service["resolved"]["speculative_adaptive"] is True


def test_a_tag_takes_its_versions_lock_and_another_ref_does_not():
    def engine(**keys):
        found = wanted("qwen3.5-397b-nvfp4", engine=keys)["services"][0]["engine"]
        return found.get("lock"), [patch["name"] for patch in found["patches"]]

    assert engine() == (shipped.lock("0.5.23"), ["redact-api-keys", "sm120-all-reduce"])
    assert engine(ref="main") == engine(ref="v0.5.17") == engine(lock=False) == (None, ["sm120-all-reduce"])


def test_a_service_that_asks_for_the_cache_gets_the_radix_cache_back():
    def flags(**keys):
        args = wanted("qwen3.8-27b-fp8", budget=100, **keys)["services"][0]["args"]
        return "enable-hierarchical-cache" in args, "disable-radix-cache" in args

    assert flags() == (False, True)
    assert flags(cache=True) == flags(cache={"host_memory_gb": 50}) == (True, False)
    with pytest.raises(HearthError, match="extends the radix cache"):
        flags(cache=True, args={"disable-radix-cache": True})


def test_the_cpu_recipe():
    (service,) = wanted("smollm2-cpu")["services"]
    assert (service["gpus"], service["args"]["device"], list(service["files"])) == ([], "cpu", ["chat-template"])


def test_admission_tests_the_limits_that_the_flags_declare():
    wider = {"name": "primary", "recipe": "qwen3.8-27b-fp8", "args": {"limit-mm-data-per-request": {"image": 4}}}
    gate = resolve({"sglang_services": [wider]})["services"][0]["gates"]["admission"]
    assert (gate["max_images"], "too-many-images" in gate["select"], "video" in gate["select"]) == (4, True, False)
    assert wanted("glm-5-nvfp4")["services"][0]["gates"]["admission"]["select"] == [
        "long-prompt",
        "long-prompt-streamed",
    ]
