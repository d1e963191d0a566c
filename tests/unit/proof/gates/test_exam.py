"""Whose fault a wrong answer is, and when the model's own mistake blocks."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import junit, public
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.evals import read_cases

from tests.doubles.engine_double import core, template
from tests.unit.proof.gates.rig import double, failures, limits

FIVE = {"select": ["auto", "integers", "nested", "digits-stay-text", "parallel-same-tool"]}
MISTAKES = ["parallel-same-tool", "digits-stay-text"]


def run(gate, *faults, answers=None, **options):
    with double(*faults) as (target, _engine):
        return run_gate(gate, replace(target, answers=answers or {}), options)


@pytest.fixture
def model_writes(monkeypatch):
    def install(change):
        def answer_with(faults, prompt, tokens, original=core.answer_with):
            answer = original(faults, prompt, tokens)
            if not prompt.forced:
                change(answer, prompt)
            return answer

        monkeypatch.setattr(core, "answer_with", answer_with)

    return install


def test_a_modest_models_mistakes_are_its_limits_and_never_a_pass():
    result = run("tool_calls", "modest", **FIVE)
    assert result["passed"] and limits(result) == MISTAKES == list(failures(result))
    assert "3 of 5 cases passed" in result["msg"] and "parser" not in json.dumps(result)
    assert '"parcel": 40719582' in result["cases"][-2]["transcript"][0]["written"]
    attempt = {"services": [{"name": "chat", "gates": [result]}]}
    table = "\n".join(evidence.table(attempt))
    assert "passed with limits 3/5" in table and "own limit: parallel-same-tool, digits-stay-text" in table
    assert junit.junit(public.public(attempt)).count("<skipped") == 2


@pytest.mark.parametrize(
    ("faults", "options", "why"),
    [
        (["no_token_ids"], {}, "check `tool-call-parser`"),
        ([], {"demand": ["digits-*"]}, "the case is demanded"),
        ([], {"min_score": 0.9}, "only 3 of 5 cases pass"),
        ([], {"answers": {"digits-stay-text": True}}, "right before"),
    ],
)
def test_when_the_same_mistake_blocks(faults, options, why):
    result = run("tool_calls", "modest", *faults, **FIVE, **options)
    assert result["status"] == "failed" and "digits-stay-text" not in limits(result)
    assert why in failures(result)["digits-stay-text"]


def test_a_demand_that_names_no_case_is_pointed_out():
    assert "demanded name: netsed" in run("tool_calls", select=["auto"], demand=["netsed"])["msg"]


@pytest.mark.parametrize(
    ("fault", "case"), [("digits_as_number", "digits-stay-text"), ("drops_parallel", "parallel-same-tool")]
)
def test_a_parsers_fault_cannot_hide_behind_the_models_mistake(fault, case):
    result = run("tool_calls", "modest", fault, **FIVE)
    assert result["status"] == "failed"
    assert "made to write the right calls" in failures(result)[case] and "`tool-call-parser`" in failures(result)[case]


def test_a_template_that_renders_no_calls_is_forced_in_the_form_that_its_prompt_gives(monkeypatch):
    shown = template.shown
    monkeypatch.setattr(template, "shown", lambda prompt: shown(replace(prompt, calls_of_turn={})))
    assert limits(run("tool_calls", "modest", **FIVE)) == MISTAKES
    assert run("tool_calls", "modest", "drops_parallel", **FIVE)["status"] == "failed"


def test_calls_in_an_unknown_form_block_unless_they_can_be_forced(monkeypatch):
    written = template.calls_as_text
    monkeypatch.setattr(template, "calls_as_text", lambda calls: written(calls).replace("tool_call>", "function_call>"))
    result = run("tool_calls", "modest", **FIVE)
    assert result["status"] == "failed" and not limits(result)


def test_a_call_that_the_model_wrote_as_broken_json_is_its_own_mistake(model_writes, monkeypatch):
    def forget_a_brace(answer, _prompt):
        for call in answer.calls:
            call["arguments"] = call["arguments"].replace("2594}", "2594")

    def pass_on(_faults, _prompt, answer):
        for call in answer.calls:
            call["id"] = "call_1"

    model_writes(forget_a_brace)
    monkeypatch.setattr(core, "deliver", pass_on)
    assert limits(run("tool_calls", select=["auto", "integers"])) == ["integers"]


def test_a_mistake_in_one_mode_does_not_hide_a_fault_in_the_other():
    result = run("tool_calls", "modest", "stream_no_index", **FIVE)
    assert "malformed" in failures(result)["digits-stay-text"]


def test_a_case_that_comes_right_when_sampled_was_bad_luck_and_is_still_no_pass(model_writes):
    def misspell(answer, prompt):
        for call in () if prompt.sampled else answer.calls:
            call["arguments"] = call["arguments"].replace("Paris", "Parys")

    model_writes(misspell)
    result = run("tool_calls", select=["auto", "integers"], answers={"auto": True})
    assert result["passed"] and limits(result) == ["auto"] and "within the model's luck: auto" in result["msg"]


@pytest.mark.parametrize(("gained", "status"), [(3, "failed"), (4, "passed")])
def test_a_lost_case_is_weighed_against_those_that_changed_by_luck(gained, status):
    others = ["auto", "integers", "nested", "escapes"]
    answers = {"digits-stay-text": True, **dict.fromkeys(others[:gained], False)}
    assert run("tool_calls", "modest", select=[*others, "digits-stay-text"], answers=answers)["status"] == status


def test_a_missed_needle_is_a_limit_unless_its_whole_length_or_depth_is_missed(model_writes):
    def forget(answer, prompt):
        if len(prompt.text) > 4000 and 0.3 < prompt.text.find(answer.content) / len(prompt.text) < 0.7:
            answer.content = "1"

    model_writes(forget)
    assert limits(run("retrieval", lengths=[400, 2000])) == ["2000-at-50"]
    assert "no case at a depth of 50% passes" in run("retrieval", lengths=[1500, 2000])["msg"]
    assert "no case of 2000 tokens passes" in run("retrieval", lengths=[400, 2000], depths=[0.5])["msg"]


@pytest.mark.parametrize("gate", ["responses", "messages"])
def test_an_api_without_ids_borrows_the_verdict_of_chat(model_writes, gate):
    model_writes(lambda answer, _prompt: vars(answer).update(content=answer.content.replace("582046", "7")))
    result = run(gate)
    assert result["passed"] and limits(result) == ["instructions"]
    assert run(gate, "no_token_ids")["status"] == "failed"


def test_a_model_that_ends_while_it_thinks_is_not_the_parsers_fault(model_writes):
    def stop_thinking(answer, prompt):
        if "582046" in prompt.text:
            answer.content, answer.reasoning = "", "It must be in the system message."

    model_writes(stop_thinking)
    result = run("health", select=["message-shapes"], concurrency=1)
    assert limits(result) == ["message-shapes"] and "parser" not in json.dumps(result)


def test_speculation_that_is_never_accepted_is_in_the_summary():
    with double("draft_never_accepted", pace=0.002) as (target, _engine):
        result = run_gate(
            "speed", target, {"runs": 1, "output_tokens": 32, "prompt_tokens": 256, "min_decode_tok_s": 0}
        )
    assert "accept length is 1.03" in "\n".join(evidence.table({"services": [{"name": "a", "gates": [result]}]}))


def test_an_optional_gate_leaves_out_what_the_server_lacks_and_is_no_pass():
    with double("no_messages", promised=True) as (target, engine):
        assert run_gate("tool_calls", target, {"optional": True})["status"] == "not_applicable"
        assert engine.counts["requests"] == 0
        assert run_gate("messages", target, {"optional": True})["status"] == "not_applicable"
        (left_out,) = run_gate("responses", target, {"optional": True})["left_out"]
        assert left_out.endswith(": tool, tool-result, tool-streamed.")


PING = {"name": "ping", "parameters": {"type": "object", "properties": {"port": {"type": "integer"}}}}
TURNS = [
    {"role": "user", "content": "Draw a number."},
    {"role": "assistant", "content": "The winning number is 4417."},
    {"role": "user", "content": "What is the winning number?"},
]
LINES = [
    {"name": "recall", "messages": TURNS, "answer": 4417},
    {
        "prompt": "Please ping port 22.",
        "tools": [{"type": "function", "function": PING}],
        "calls": [{"name": "ping", "arguments": {"port": 22}}],
    },
    {"name": "hard", "prompt": "What is the capital of Tuvalu?", "answer": "Funafuti"},
]


def test_own_cases_are_scored_and_held_to_the_live_release(tmp_path, model_writes):
    path = tmp_path / "cases.jsonl"
    path.write_bytes("\r\n\r\n".join(map(json.dumps, LINES)).encode("utf-8-sig"))
    first = run("evals", file=str(path))
    assert first["passed"] and limits(first) == ["hard"] and "score 67%. No earlier release" in first["msg"]
    assert [case["name"] for case in first["cases"]] == ["recall", "line-3", "hard"]

    answers = {case["key"]: case["passed"] for case in first["cases"]}
    path.write_text("\n".join(map(json.dumps, reversed(LINES))))
    model_writes(lambda answer, _prompt: vars(answer).update(content=answer.content.replace("4417", "4471")))
    second = run("evals", file=str(path), answers=answers, min_score=0)
    assert "right before" in failures(second)["recall"] and "it had 2 right, and this one has 1" in second["msg"]
    assert second["status"] == "failed"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n", "holds no case"),
        ('\n{"prompt": "a",\n"answer": "b"}', "line 2 is not JSON"),
        ("[]", "not a JSON object"),
        ('{"prompt": "a"}', "either answer or calls"),
        ('{"answer": "a"}', "either prompt or messages"),
        ('{"prompt": "a", "anwser": "b"}', "Did you mean answer?"),
        ('{"messages": [{"content": "a"}], "answer": "b"}', "needs a role"),
        ('{"messages": [{"role": "assistant", "content": "a"}], "answer": "b"}', "last message"),
        ('{"prompt": "a", "calls": [{"name": "b"}]}', "not in tools"),
        pytest.param(" " * 2**20, "larger than 512 KiB", id="large"),
    ],
)
def test_a_bad_file_of_cases_is_refused_with_its_line(text, words):
    with pytest.raises(HearthError, match=words):
        read_cases(text, "cases.jsonl")


def thinking(write):
    """As SmolLM3 does now and then. Here it is when a winning number first comes, and behind the cached prefix."""
    asked = Counter()

    def change(answer, prompt):
        code = answer.content.strip()
        asked[code, prompt.limit] += 1
        is_under_load = "winning" in str(prompt) and asked[code, prompt.limit] == 1
        if code.isdigit() and (is_under_load or "Thank you" in str(prompt)):
            write(answer, code, " ".join(f"Is it divisible by {number}?" for number in range(prompt.limit)))

    return change


def without_end(answer, code, musing):
    answer.reasoning, answer.content = f"The number is {code}. {musing}", ""


def up_to_the_limit(answer, code, _musing):
    answer.reasoning, answer.content, answer.finish = f"The number is {code}.", code[:3], "length"


def slow_to_begin(answer, _code, _musing):
    answer.reasoning = " ".join(f"Is it divisible by {number}?" for number in range(150))


@pytest.mark.parametrize("write", [without_end, up_to_the_limit, slow_to_begin])
def test_a_model_that_thinks_long_about_its_code_is_no_fault_of_the_server(model_writes, write):
    model_writes(thinking(write))
    result = run("health", select=["cached-prefix"])
    assert result["status"] == "passed" and not failures(result)


def test_thoughts_that_lose_the_code_under_load_or_behind_a_prefix_are_one(model_writes):
    model_writes(thinking(lambda answer, _code, musing: without_end(answer, "unknown", musing)))
    causes = failures(run("health", select=["cached-prefix"]))
    assert "check batching" in causes["burst"] and "behind the same prefix" in causes["cached-prefix"]


def test_a_cut_thought_about_a_neighbours_code_is_one(model_writes):
    codes = []

    def write(answer, code, musing):
        codes.append(code)
        without_end(answer, codes[0], musing)

    model_writes(thinking(write))
    assert "belongs to another request" in failures(run("health", select=[]))["burst"]


@pytest.mark.parametrize(("when_sampled_too", "status"), [(False, "passed"), (True, "failed")])
def test_a_length_blocks_only_if_it_stays_wrong_when_asked_again(model_writes, when_sampled_too, status):
    def change(answer, prompt):
        if len(prompt.text) > 6000 and answer.content.isdigit() and (when_sampled_too or not prompt.sampled):
            answer.content = "111111"

    model_writes(change)
    result = run("retrieval", lengths=[300, 500, 3000], max_tokens=64)
    assert result["status"] == status and len(failures(result)) == 3
    assert ("no case of 3000 tokens passes" in failures(result)["3000-at-50"]) == when_sampled_too
