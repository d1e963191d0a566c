"""Whole gates on servers that differ from the double in one way: what is not applicable, and which cause is named."""

import json
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import tool_cases
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options, run_gate

from tests.doubles.engine_double import core
from tests.doubles.engine_double.chat import Chat
from tests.doubles.engine_double.core import Engine, Refusal
from tests.unit.proof.gates.rig import double, failures


def run(gate, *faults, declared=None, **options):
    with double(*faults, **(declared or {})) as (target, _engine):
        return run_gate(gate, target, options)


def names(result):
    return [case["name"] for case in result["cases"]]


@pytest.fixture
def refuse(monkeypatch):
    def install(when, message="Not allowed."):
        def prompt(chat, original=Chat.prompt):
            if when(chat.body):
                raise Refusal(400, message)
            return original(chat)

        monkeypatch.setattr(Chat, "prompt", prompt)

    return install


@pytest.fixture
def rewrite(monkeypatch):
    def install(change):
        def answer_with(faults, prompt, tokens, original=core.answer_with):
            answer = original(faults, prompt, tokens)
            change(answer, prompt)
            return answer

        monkeypatch.setattr(core, "answer_with", answer_with)

    return install


@pytest.mark.parametrize(("gate", "other"), [("tool_calls", "auto"), ("json", "flat")])
def test_a_server_with_no_thinking_switch_is_judged_on_the_other_cases(refuse, gate, other):
    refuse(lambda body: "chat_template_kwargs" in body)
    result = run(gate, select=[other, "thinking-on"])
    assert result["passed"] and names(result) == [other]
    assert "Not applicable, since the server has no thinking switch" in result["msg"]
    summary = evidence.table({"services": [{"name": "chat", "gates": [result]}]})
    assert any("no thinking switch" in line for line in summary)
    assert run(gate, select=["thinking-on"])["status"] == "not_applicable"


@pytest.mark.parametrize(
    ("when", "options"),
    [
        (lambda body: "chat_template_kwargs" in body, {"expect_reasoning": True}),
        (lambda body: "chat_template_kwargs" in body, {"thinking": False}),
        (lambda body: body.get("chat_template_kwargs", {}).get("thinking"), {}),
        (lambda body: "tools" in body, {}),
        (lambda body: True, {}),
    ],
)
def test_any_other_refusal_of_a_thinking_case_fails(refuse, when, options):
    refuse(when)
    assert run("tool_calls", select=["thinking-on"], **options)["status"] == "failed"


def test_a_missing_api_is_not_applicable_unless_the_inventory_promised_it():
    with double("no_responses") as (target, _engine):
        alone, promised, elsewhere = (
            run_gate("responses", replace(target, **change))
            for change in ({}, {"promised": True}, {"url": f"{target.url}/typo"})
        )
    assert (alone["status"], alone["passed"], alone["cases"]) == ("not_applicable", False, [])
    assert promised["status"] == elsewhere["status"] == "failed"
    assert run("responses", declared={"model": "unknown"})["status"] == "failed"


@pytest.mark.parametrize(
    ("message", "status"), [("demo is not a multimodal model", "not_applicable"), ("Bad PNG.", "failed")]
)
def test_only_a_server_that_says_so_lacks_image_input(refuse, message, status):
    refuse(lambda body: True, message)
    assert run("vision", repeats=1, select=["colour"])["status"] == status
    assert run("vision", repeats=1, select=["colour"], declared={"promised": True})["status"] == "failed"


@pytest.mark.parametrize(("message", "passed"), [("System role not supported", True), ("Template error.", False)])
def test_a_template_may_lack_the_system_role(refuse, message, passed):
    refuse(lambda body: body["messages"][0]["role"] == "system", message)
    result = run("health", select=["message-shapes"])
    assert (result["passed"], "Not applicable" in result["msg"]) == (passed, passed)
    assert not run("health", "drops_user_parts", select=["message-shapes"])["passed"]


def test_the_developer_role_is_judged_on_request():
    assert run("health", select=["developer-role"])["passed"] and run("health", "drops_developer")["passed"]
    assert list(failures(run("health", "drops_developer", select=["developer-role"]))) == ["developer-role"]


@pytest.mark.parametrize(
    "when",
    [
        lambda message: message.get("content", "") is None,
        lambda message: "content" not in message,
        lambda message: message["role"] == "system",
    ],
)
def test_a_legal_message_that_is_refused_beside_tools_fails(refuse, when):
    refuse(lambda body: any(map(when, body["messages"])))
    assert run("tool_calls", select=["result-in-parts", "indented-lines"])["status"] == "failed"


@pytest.mark.parametrize(("letter", "verdict"), [("\\u00e9", "escapes"), ("?", "are lost"), ("e", "accents passed")])
def test_only_the_model_may_change_an_accent(rewrite, letter, verdict):
    rewrite(lambda answer, _prompt: vars(answer).update(content=answer.content.replace("\u00e9", letter)))
    assert verdict in failures(run("health", select=["accents"])).get("accents", "accents passed")


@pytest.mark.parametrize("card", [{"meta": {"n_ctx": 8192, "n_ctx_train": 99999}}, {"context_length": 8192}])
def test_other_servers_state_their_context_elsewhere(monkeypatch, card):
    monkeypatch.setattr(Engine, "models", lambda engine: {"data": [{"id": "demo", **card}]})
    assert run("health", select=[], declared={"context_length": 8192})["metrics"]["context_length"] == 8192
    assert list(failures(run("health", select=[], declared={"context_length": 4096}))) == ["context-length"]


def test_a_limit_that_nobody_states_is_not_tested(monkeypatch):
    monkeypatch.setattr(Engine, "models", lambda engine: {"data": [{"id": "demo"}]})
    assert names(run("admission", select=["long-prompt"])) == ["alive-afterwards"]


@pytest.mark.parametrize(
    ("content", "reasoning", "verdict"),
    [
        ("", 'They want "one two three four ', "passed"),
        ("one two three four fi", "", "start of the stop string"),
        ("one two", "", "does not end where"),
        ("one two three four seven eight", "", "does not end where"),
        ("", "", "does not end where"),
        ("I would rather not.", "", "Not applicable"),
    ],
)
def test_a_stop_string_is_judged_by_where_the_text_ends(rewrite, content, reasoning, verdict):
    rewrite(lambda answer, prompt: prompt.stop and vars(answer).update(content=content, reasoning=reasoning))
    result = run("health", select=["stop-string"])
    assert verdict in result["msg"]
    assert result["passed"] == (verdict in ("passed", "Not applicable"))
    assert ("stop-string" in names(result)) == (verdict != "Not applicable")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('size"}', 'size\\n"}', None),
        ("\\n\\n", "\\n", "white space"),
        ("\\n", "\\\\n", "escaped wrongly"),
        ("&&", "&amp;&amp;", "escaped wrongly"),
        ("3", "4", "wrong values"),
    ],
)
def test_lines_arrive_exactly_but_for_a_last_line_end(monkeypatch, old, new, cause):
    def deliver(faults, prompt, answer, original=core.deliver):
        original(faults, prompt, answer)
        for call in answer.calls:
            call["arguments"] = call["arguments"].replace(old, new)

    monkeypatch.setattr(core, "deliver", deliver)
    result = run("tool_calls", select=["indented-lines"])
    assert cause in failures(result)["indented-lines"] if cause else result["passed"]
    assert ("parser" in result["msg"]) == bool(cause)


@pytest.mark.parametrize("told_by", ["the target", "the server", "nobody"])
def test_the_served_models_own_token_is_looked_for(rewrite, tmp_path, told_by):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "[[halt]]"}))
    rewrite(lambda answer, _prompt: vars(answer).update(content=f"{answer.content} [[halt]]"))
    declared = {
        "the target": {"tokenizer_path": str(tmp_path), "routed": True},
        "the server": {"flags": ("--model-path", str(tmp_path))},
    }
    result = run("health", select=[], declared=declared.get(told_by))
    assert result["passed"] == (told_by == "nobody") != ("special token [[halt]]" in result["msg"])


def test_a_cause_is_named_only_on_evidence(rewrite):
    assert "batching" not in run("health", "wrong_answer", select=[])["msg"]
    short_and_long = {"lengths": [400, 2000], "depths": [0.5]}
    assert "RoPE" not in run("retrieval", "wrong_answer", **short_and_long)["msg"]
    assert "RoPE" in run("retrieval", "lost_middle", **short_and_long)["msg"]

    asked = []

    def tire(answer, prompt):
        asked.append(prompt.text)
        answer.content = "1" if asked.count(prompt.text) > 2 else answer.content

    rewrite(tire)
    never_restored = run("cache", "cache_never_loads", tools=False)
    assert "wrong answer" in failures(never_restored)["answer-replay"] and "corrupt" not in never_restored["msg"]


def test_without_a_selection_every_tool_case_runs():
    assert check_options("tool_calls", {})["select"] is None  # so a new case makes no new generation
    assert names(run("tool_calls")) == tool_cases.NAMES
    assert names(run("tool_calls", select=["auto"])) == ["auto"]


def test_a_users_case_keeps_a_name_that_a_built_in_one_has_taken():
    own = {"name": "prose", "prompt": "What is the capital of Spain?", "answer": "Madrid"}
    assert names(run("health", cases=[own])).count("prose") == 1


def test_a_keyword_that_is_not_checked_is_named():
    schema = {"type": "object", "properties": {"port": {"type": "integer", "multipleOf": 2, "title": "Port"}}}
    own = {"name": "even", "prompt": "The port is 22.", "schema": schema, "value": {"port": 22}}
    result = run("json", select=[], cases=[own])
    assert result["passed"] and result["msg"].endswith("unchecked: properties.port.multipleOf.")
    assert "unchecked" not in run("json", select=["nested"])["msg"]


def test_the_router_may_state_less_context_than_was_declared_but_not_more():
    def failed(declared):
        with double(context_length=declared, routed=True) as (target, _engine):
            return list(failures(run_gate("health", target, {"select": []})))

    assert (failed(9000), failed(4096)) == ([], ["context-length"])
