"""The gates that cover what a service offers, the routes that a skip closes, and the user's own cases."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import closed_routes

COVERING = ("json", "vision", "responses", "messages", "completions")


@pytest.mark.parametrize("keys", ["", "recipe: brief"])
def test_every_route_and_feature_has_a_gate_that_asks_as_health_does(inventory, keys):
    inventory.write("recipes/brief.yml", "format: 1\nmodel: org/m\ngates: [health]\n")
    gates = inventory.service(f"{keys}\ngates: {{health: {{max_tokens: 99, extra_body: {{top_k: 5}}}}}}")["gates"]
    assert all(gates[gate]["blocking"] and not gates[gate]["skip"] for gate in COVERING)
    assert (gates["messages"]["max_tokens"], gates["json"]["extra_body"]) == (99, {"top_k": 5})


def test_a_named_gate_promises_its_feature(inventory):
    unnamed, named = (inventory.service(keys)["gates"] for keys in ("", "gates: [vision, tool_calls, messages]"))
    assert unnamed["vision"]["optional"] and unnamed["tool_calls"]["optional"]
    assert not (named["vision"]["optional"] or named["tool_calls"]["optional"])
    assert named["messages"]["optional"]  # its tool cases need a parser, which no flag promises


def test_the_vision_gate_keeps_to_the_limit_on_images(inventory):
    one, none = (inventory.service(f"args: {{limit-mm-data-per-request: {{image: {n}}}}}")["gates"] for n in (1, 0))
    assert "two-images" not in one["vision"]["select"] and none["vision"]["skip"]


@pytest.mark.parametrize(
    "recipe", ["glm-5-nvfp4", "kimi-k2.5-int4", "qwen3.5-397b-nvfp4", "qwen3.6-27b-mtp", "qwen3.8-27b-fp8"]
)
def test_a_recipe_demands_every_case_of_the_gates_that_it_names(inventory, recipe):
    gates = inventory.service(f"recipe: {recipe}\ngpus: [0, 1, 2, 3, 4, 5, 6, 7]\nargs: {{tp-size: 8}}")["gates"]
    for gate in ("health", "tool_calls", "json", "coding", "vision", "responses", "retrieval"):
        assert gates[gate]["demand"] == ["*"]


@pytest.mark.parametrize(
    ("keys", "closed", "is_noted"),
    [
        ("", [], False),
        ("gates: {messages: {skip: Unused.}}", ["/v1/messages", "/v1/messages/count_tokens"], True),
        ("gates: {completions: {skip: Unused., keep_open: [/v1/score]}}", ["/v1/completions"], False),
        ("engine: 0.5.11", ["/v1/responses"], True),
        ("gates: {responses: {blocking: false}}", [], False),
    ],
)
def test_a_skipped_gate_closes_its_routes_unless_they_are_kept_open(inventory, keys, closed, is_noted):
    wanted = inventory.wanted(inventory.one(keys))
    assert closed_routes(wanted["services"][0]["gates"]) == closed
    assert any("keep_open" in note for note in wanted["notes"]) == is_noted


def test_a_generation_from_before_routes_were_closed_keeps_them_open():
    assert closed_routes({"responses": {"skip": "Unused."}}) == []


def test_own_cases_are_read_on_the_controller_and_stay_text(inventory):
    inventory.write("ours.jsonl", b'\xef\xbb\xbf{"prompt": "Say {{ 1 + 1 }}", "answer": "2"}\r\n\r\n')
    evals = inventory.service("gates: {evals: {file: ours.jsonl}}")["gates"]["evals"]
    assert [(case["name"], case["prompt"]) for case in evals["cases"]] == [("line-1", "Say {{ 1 + 1 }}")]
    assert (evals["file"], evals["stages"]) == (None, ["direct"])


@pytest.mark.parametrize(
    ("options", "words"),
    [("{file: lost.jsonl}", "no file lost.jsonl"), ("{file: bad.jsonl}", "bad.jsonl, line 2"), ("{}", "no case")],
)
def test_own_cases_that_cannot_run_are_refused_before_anything_changes(inventory, options, words):
    inventory.write("bad.jsonl", '{"prompt": "a", "answer": "b"}\n{"prompt": "a"}\n')
    assert words in inventory.refusal(inventory.one(f"gates: {{evals: {options}}}"))
