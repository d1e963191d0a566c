"""From what the user writes to the services that are tried."""

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare import asked, variants, verdict
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site, resolve
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.problems import Problems

CHAT = {"name": "chat", "model": "org/one", "revision": "v1", "gpus": [0], "env": ["A=1"]}
CHAT["args"] = "--tool-call-parser hermes --disable-cuda-graph --chunked-prefill-size 2048 --tensor-parallel-size 1"
OTHER = {"name": "other", "model": "org/two", "gpus": [3]}


def field(named=None, grid=None, service="chat", entry=CHAT):
    variables = {"sglang_services": [entry, OTHER], "compare_variants": named, "compare_grid": grid}
    return variants.field_of(variables, Site(), service, Problems())


def tried(keys, entry=CHAT):
    return field({"one": keys}, entry=entry).wanted["services"][1]


def test_flags_and_variables_merge_however_they_are_spelled():
    spec = tried(
        {
            "args": {"chunked_prefill_size": 512, "disable-cuda-graph": None, "tp-size": 2},
            "gpus": [1, 2],
            "env": {"B": 2},
        }
    )
    assert (spec["args"]["chunked-prefill-size"], spec["args"]["tp-size"], spec["env"]) == (
        512,
        2,
        {"A": "1", "B": "2"},
    )
    assert spec["args"]["tool-call-parser"] == "hermes" and spec["args"]["disable-cuda-graph"] is False


def test_another_model_or_engine_leaves_the_old_pins_behind():
    assert tried({"model": "org/new"})["checkpoint"] == {"repo": "org/new", "revision": "main"}
    from_git = {**CHAT, "engine": {"git": "https://example.org/sglang", "ref": "work", "python": "3.12"}}
    assert tried({"engine": {"ref": "next"}}, from_git)["engine"]["git"] == "https://example.org/sglang"
    engine = tried({"engine": "0.5.11"}, from_git)["engine"]
    assert (engine["version"], engine["python"]) == ("0.5.11", "3.12") and not {"git", "ref"} & set(engine)
    assert set(tried({"engine": {"image": "org/sglang:1"}}, from_git)["engine"]) == {"image"}


def test_patches_add_up():
    patched = {**CHAT, "engine": {"patches": ["cpu-rotary-embedding"]}}
    names = [
        each["name"]
        for each in tried({"engine": {"patches": ["pipeline-tied-embeddings"]}}, patched)["engine"]["patches"]
    ]
    assert {"cpu-rotary-embedding", "pipeline-tied-embeddings"} <= set(names)


def test_a_variant_cannot_shed_a_gate_and_is_not_gated_on_speed():
    gates = tried({"args": {"tool-call-parser": None}})["gates"]
    assert not gates["tool_calls"]["skip"] and "speed" not in gates


def test_only_a_variant_that_names_other_cards_is_tied_to_them():
    found = field({"here": {}, "there": {"gpus": [1]}}).variants
    assert [(each["name"], each["own_cards"]) for each in found] == [("live", False), ("here", False), ("there", True)]


def test_a_grid_is_every_combination():
    found = field(
        grid={"args": {"chunked-prefill-size": [512, 1024], "disable-cuda-graph": [True, False]}, "gpus": [[1]]}
    )
    assert list(found.entries)[1] == "chunked-prefill-size=512 disable-cuda-graph=false"
    seen = [
        (it["args"]["chunked-prefill-size"], it["args"]["disable-cuda-graph"], it["gpus"])
        for it in found.wanted["services"]
    ]
    assert seen[1:] == [(512, True, [1]), (512, False, [1]), (1024, True, [1]), (1024, False, [1])]


def test_the_lines_that_adopt_a_variant_give_the_service_that_was_tried():
    found = field({"one": {"args": {"disable-cuda-graph": None, "max-running-requests": 4}, "model": "org/new"}})
    (adopted,) = resolve({"sglang_services": yaml.safe_load(verdict._adoption(found.entries["one"]))})["services"]
    assert {**adopted, "gates": {}} == {**found.wanted["services"][1], "gates": {}}


def test_every_variants_mistakes_are_reported_at_once():
    named = {
        "a": {"args": {"chunked-prefil-size": 1}},
        "b": {"flags": {}},
        "c": {"gpus": [3]},
        "d": {"gates": []},
        "e": 3,
    }
    with pytest.raises(HearthError) as caught:
        field(named)
    for words in (
        "a: args.chunked-prefil-size",
        "b: flags",
        "c: service other, gpus: GPU 3",
        "d: gates",
        "e: It is a single",
    ):
        assert f"variant {words}" in str(caught.value)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "It is empty"),
        ({"named": {"live": {}}}, "taken, by the baseline"),
        ({"named": {"a\nb": {}}}, "cannot be a name"),
        ({"named": {"a": {}}, "service": "caht"}, "Did you mean chat"),
        ({"named": {"a": {}}, "service": ""}, "Set compare_service"),
        ({"named": {"a": {}}, "entry": {**CHAT, "kind": "rerank"}}, "kind of chat is rerank"),
        ({"named": {"a": {"args": {"is-embedding": True}}}}, "measures generated tokens"),
        ({"grid": {"args": {"page-size": []}}}, "args.page-size has no values"),
        ({"grid": {"args": {"page-size": [1, 1]}}}, "same value twice"),
        ({"grid": {"env": {name: [1, 2, 3] for name in "ABCDE"}}}, "243 variants"),
    ],
)
def test_what_cannot_be_compared_is_refused(given, words):
    with pytest.raises(HearthError, match=words):
        field(**given)


def test_prompts_come_from_a_file_and_bad_settings_are_named(tmp_path):
    options = {
        "concurrency": [8, 1, 8],
        "prompt_tokens": 64,
        "output_tokens": 8,
        "requests": 1,
        "repeats": 2,
        "timeout": 9,
    }
    (tmp_path / "good").write_text('"Hello"\n\n{"prompt": "{{ Hi }}", "model": "theirs", "max_completion_tokens": 5}\n')
    (tmp_path / "bad").write_text('"Hello"\n{"text": "Hi"}\n')
    service, problems = tried({}), Problems()
    load = asked.load_of({**options, "prompts": "good"}, service, [tmp_path], problems)
    assert load["prompts"][1] == {"messages": [{"role": "user", "content": "{{ Hi }}"}], "max_tokens": 5}
    assert load["concurrency"] == [1, 8] and not problems.errors
    asked.load_of({**options, "prompts": "bad", "repeats": 1, "concurrency": [0]}, service, [tmp_path], problems)
    asked.limits_of({"max_ttft_p95": 1, "min_caller_tok_s": 0}, problems)
    for words in ("Line 2 is no prompt", "compare_repeats", "compare_concurrency", "mean max_ttft_p95_s", "above 0"):
        assert words in " ".join(problems.errors)
