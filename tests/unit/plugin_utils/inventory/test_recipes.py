"""Recipes: finding them, extending them, and laying a service over them."""

import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

BASE = """
    format: 1
    model: org/base
    revision: 0123456
    engine: {version: 0.5.23, patches: [cpu-rotary-embedding]}
    args: {page-size: 16, dtype: half, trust-remote-code: true, context-length: 4096}
    files: {chat-template: templates/chat.jinja}
    env: {KEEP: "{{ not_templated }}", DROP: x}
    resolved: {context_length: 4096, ep_size: "1"}
    gates: {json: {timeout: 50}, vision: {skip: It has no eyes.}}
"""


@pytest.fixture
def base(inventory):
    inventory.write("recipes/base.yml", BASE)
    inventory.write("recipes/templates/chat.jinja", "{{ messages }}\n")
    return inventory


def patches(service):
    return [patch["name"] for patch in service["engine"].get("patches", ())]


def test_a_recipe_is_data(base):
    service = base.service("recipe: base")
    assert service["checkpoint"] == {"repo": "org/base", "revision": "0123456"}
    assert service["env"]["KEEP"] == "{{ not_templated }}"
    assert service["files"] == {"chat-template": {"name": "chat.jinja", "content": "{{ messages }}\n"}}
    assert service["resolved"] == {"context_length": 4096, "ep_size": 1}
    assert list(service["gates"]) == ["health", "json", "vision", "responses", "messages", "completions", "fidelity"]


def test_layers_merge_key_by_key_and_null_removes(base):
    base.write("recipes/child.yaml", "extends: base\nargs: {page_size: 32}\ngates: {json: {blocking: false}}")
    service = base.service("""
        recipe: child
        args: {--dtype: null, trust_remote_code: no, enable-metrics: false, chat-template: chatml, context-length: 99}
        env: {DROP: null}
        gates: [vision]
    """)
    off = {"enable-metrics": False, "trust-remote-code": False}
    assert service["args"] == {"chat-template": "chatml", "context-length": 99, "page-size": 32, **off}
    assert (service["files"], list(service["env"]), service["resolved"]) == ({}, ["KEEP"], {"ep_size": 1})
    assert (service["gates"]["json"]["timeout"], service["gates"]["json"]["blocking"]) == (50, False)
    assert not service["gates"]["vision"]["skip"]


def test_another_model_does_not_inherit_the_commit(base):
    assert base.service("recipe: base\nmodel: org/other")["checkpoint"]["revision"] == "main"
    assert base.service("recipe: base\nmodel: hf.co/org/base")["checkpoint"]["revision"] == "0123456"
    assert base.service("recipe: base\nmodel: /srv/base")["checkpoint"] == {"path": "/srv/base"}


def test_a_recipe_may_extend_the_one_that_it_hides(inventory):
    inventory.write("ours/glm-5-nvfp4.yml", "extends: glm-5-nvfp4\nstatus: tested\nargs: {page-size: 64}")
    wanted = inventory.wanted(inventory.one("recipe: glm-5-nvfp4") + "sglang_recipe_paths: ours")
    args = wanted["services"][0]["args"]
    assert (args["page-size"], args["context-length"]) == (64, 202752)
    assert [note for note in wanted["notes"] if "will execute the code" not in note] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: bad", "in a circle: bad -> bad"),
        ("format: 2", "Upgrade"),
        ("- a", "is not a recipe"),
        ("model: [", "is not valid YAML"),
        ("model: !!python/name:os.getcwd", "is not valid YAML"),
        ("model: a/b\nmodel: a/c", "model is given twice, on lines 1 and 2"),
        ("model: a/b\ngpus: [0]", "recipe bad, gpus: There is no such key. It belongs to the service"),
        ("model: a/b\nargs: {page-size: 010}", "recipe bad, args.page-size: 010 is ambiguous"),
        (b"model: caf\xe9/b", "Save it as UTF-8"),
    ],
)
def test_a_bad_recipe(inventory, content, message):
    inventory.write("recipes/bad.yml", content)
    assert message in inventory.refusal(inventory.one("recipe: bad"))


def test_a_model_alone_gets_the_default_engine_and_gates(inventory):
    service = inventory.service()
    assert service["engine"] == {
        "version": "0.5.23",
        "lock": shipped.lock("0.5.23"),
        "patches": [shipped.patch("redact-api-keys", "0.5.23")],
    }
    assert (service["gpus"], service["aliases"], service["args"]) == ("all", ["primary"], {"enable-metrics": True})
    running = [gate for gate, options in service["gates"].items() if not options["skip"]]
    assert " ".join(running) == "health tool_calls json vision responses messages completions retrieval fidelity speed"
    assert service["gates"]["tool_calls"]["optional"]
    assert not inventory.service("args: {tool-call-parser: hermes}")["gates"]["tool_calls"]["optional"]


def test_patches_add_up(base):
    base.write("fixes/z.patch", "z\n")
    base.write("a.diff", "a\n")
    service = base.service("recipe: base\nengine: {patches: [fixes/z.patch, sm120-all-reduce, a.diff]}")
    assert patches(service) == ["cpu-rotary-embedding", "redact-api-keys", "sm120-all-reduce", "z.patch", "a.diff"]
    assert patches(base.service("recipe: base\nengine: {without_patches: cpu-rotary-embedding}")) == ["redact-api-keys"]
    assert patches(base.service("recipe: base\nengine: {patches: []}")) == []


def test_another_engine_leaves_the_pins_of_the_first_behind(base):
    assert base.service("recipe: base\nengine: {image: a/b:1}")["engine"] == {"image": "a/b:1"}
    patched = base.service("recipe: base\nengine: {image: a/b:1, patches: [redact-api-keys]}")["engine"]
    assert [patch["name"] for patch in patched["patches"]] == ["redact-api-keys"]
    wanted = base.wanted(base.one("recipe: base\nengine: 0.0.1"))
    assert wanted["services"][0]["engine"] == {"version": "0.0.1"}
    assert "cpu-rotary-embedding is not written for SGLang 0.0.1, and is left out" in wanted["notes"][-1]
    assert base.service("recipe: qwen3.5-397b-nvfp4\nengine: {ref: '#123'}")["engine"]["ref"] == "pull/123"


@pytest.mark.parametrize(
    ("version", "written", "used"),
    [
        ("0.5.23", "cuda_graph_max_bs: 8", {"cuda-graph-max-bs-decode": 8}),
        ("0.5.23", "disable-piecewise-cuda-graph: yes", {"cuda-graph-backend-prefill": "disabled"}),
        ("0.5.11", "cuda-graph-backend-prefill: disabled", {"disable-piecewise-cuda-graph": True}),
        ("0.5.11", "mamba-radix-cache-strategy: no_buffer", {"mamba-scheduler-strategy": "no_buffer"}),
        ("1.0.1", "tool-call-parser: qwen25", {"tool-call-parser": "qwen"}),
        (
            "1.0.1",
            "disable-cuda-graph: true",
            {"cuda-graph-backend-decode": "disabled", "cuda-graph-backend-prefill": "disabled"},
        ),
    ],
)
def test_a_renamed_flag_is_translated_with_a_note(inventory, version, written, used):
    keys = f"engine: {version}\nargs: {{{written}}}"
    wanted = inventory.wanted(inventory.one(keys))
    assert inventory.started_with(keys, version) == {"enable-metrics": True, **used}
    assert any(f"SGLang {version} knows it as {next(iter(used))}" in note for note in wanted["notes"])


def test_a_new_name_overrides_the_recipes_old_one(inventory):
    keys = "recipe: qwen3.6-27b-mtp\nengine: 0.5.23\nargs: {mamba-radix-cache-strategy: no_buffer}"
    args = inventory.service(keys)["args"]
    assert (args["mamba-radix-cache-strategy"], "mamba-scheduler-strategy" in args) == ("no_buffer", False)


def test_a_new_flag_replaces_only_its_half_of_an_old_one(inventory):
    inventory.write("recipes/old.yml", "model: org/m\nargs: {disable-cuda-graph: true, no-enable-tf32-matmul: true}")
    keys = "recipe: old\nengine: 1.0.1\nargs: {cuda-graph-backend-decode: full, enable-tf32-matmul: null}"
    graphs = {"cuda-graph-backend-decode": "full", "cuda-graph-backend-prefill": "disabled"}
    assert inventory.started_with(keys, "1.0.1") == {"enable-metrics": True, **graphs}


@pytest.mark.parametrize(
    "keys",
    [
        "engine: 1.0.2\nargs: {tool-call-parser: novel}",
        "engine: 0.5.17\nargs: {reasoning-parser: novel}",
        "recipe: qwen3.8-27b-fp8\nargs: {tool-call-parser: novel}",
        "engine: {image: a/b:1}\nargs: {novel: 3}",
        "engine: {patches: [adds-a-flag.patch]}\nargs: {novel: 3}",
        "engine: {git: /src, check_flags_on_host: true}\nargs: {tool-call-parser: novel}",
    ],
)
def test_a_flag_that_only_the_host_can_judge_is_kept_with_a_note(inventory, keys):
    inventory.write("adds-a-flag.patch", "x\n")
    wanted = inventory.wanted(inventory.one(keys))
    assert "novel" in str(wanted["services"][0]["args"])
    assert "the host asks it" in str(wanted["notes"])


def test_a_shipped_patch_follows_the_version_in_a_tag(inventory):
    def patches_of(engine):
        return inventory.service(f"engine: {{{engine}, patches: [redact-api-keys]}}")["engine"].get("patches")

    old = patches_of("version: 0.5.11")
    assert patches_of("image: 'lmsysorg/sglang:v0.5.11'") == patches_of("git: /srv/sglang, ref: v0.5.11") == old
    assert old != patches_of("image: 'lmsysorg/sglang:v0.5.23'")
    assert patches_of("image: 'lmsysorg/sglang:v1.0.1'") is patches_of("version: 0.5.17") is None
