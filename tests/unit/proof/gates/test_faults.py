"""A good server passes every gate, and each fault fails the right gate with the right cause."""

import json
import re

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.session import Session
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import GATES, run_gate

from tests.doubles.engine_double.faults import FAULTS
from tests.unit.proof.gates.rig import KEY, double, failures

DECLARED = {"context_length": 8192, "model_path": "/models/demo", "promised": True}
QUICK = {
    "speed": {"runs": 1, "output_tokens": 64, "prompt_tokens": 512, "min_decode_tok_s": 1},
    "coding": {"select": ["add"], "cpu_seconds": 1},
    "vision": {"repeats": 1},
    "health": {"concurrency": 2},
}

# fault, gate, the case that must fail, words of the cause
CAUGHT = [
    ("unready", "health", "ready", "not ready"),
    ("restarts", "health", "no-restart", "restarted"),
    ("wrong_model", "health", "identity", "another model is served"),
    ("wrong_weights", "health", "identity", "weights"),
    ("fallback_model", "health", "known-answer", "another model answered"),
    ("fallback_model", "responses", "plain", "another model answered"),
    ("short_context", "health", "context-length", "context-length"),
    ("wrong_answer", "health", "known-answer", "wrong answer"),
    ("hedged_answer", "health", "known-answer", "wrong answer"),
    ("hedged_answer", "retrieval", "2000-at-50", "not retrieved"),
    ("garbage", "health", "known-answer", "loop"),
    ("loop", "health", "known-answer", "loop"),
    ("mojibake", "health", "known-answer", "garbage"),
    ("raw_tokens", "health", "prose", "decoded wrongly"),
    ("loses_spaces", "health", "prose", "changed on its way"),
    ("loses_accents", "health", "accents", "changed on its way"),
    ("stray_script", "health", "prose", "another script"),
    ("loses_a_word", "health", "prose", "lost on its way"),
    ("long_replies_loop", "health", "long-reply", "loop"),
    ("prefix_hit_wrong", "health", "cached-prefix", "behind the same prefix"),
    ("bad_sampler", "health", "default-sampling", "not prose"),
    ("ignores_stop", "health", "stop-string", "is ignored"),
    ("keeps_stop", "health", "stop-string", "left in the reply"),
    ("drops_system_parts", "health", "message-shapes", "a system message in parts"),
    ("drops_user_parts", "health", "message-shapes", "a user message in parts"),
    ("drops_assistant_parts", "health", "message-shapes", "an assistant message in parts"),
    ("drops_tool_parts", "tool_calls", "result-in-parts", "not shown all of a tool message"),
    ("dedents_prompt", "tool_calls", "indented-lines", "white space"),
    ("dedents_arguments", "tool_calls", "indented-lines", "white space"),
    ("parses_json_text", "tool_calls", "json-stays-text", "type object, not string"),
    ("untagged_think_leak", "tool_calls", "tool-result", "reasoning-parser"),
    ("untagged_think_leak", "responses", "tool-result", "reasoning-parser"),
    ("truncated", "health", "known-answer", "truncated"),
    ("truncated", "vision", "colour-1", "truncated"),
    ("truncated", "responses", "streamed", "truncated"),
    ("aborted", "health", "known-answer", "did not end well"),
    ("empty", "health", "known-answer", "lost on its way"),
    ("special_token", "health", "known-answer", "special token"),
    ("think_leak", "health", "known-answer", "reasoning-parser"),
    ("think_leak", "coding", "add", "reasoning-parser"),
    ("think_leak", "responses", "reasoning", "reasoning-parser"),
    ("untagged_think_leak", "responses", "reasoning", "reasoning-parser"),
    ("all_reasoning", "health", "known-answer", "reasoning-parser"),
    ("crosstalk", "health", "burst", "load|another request"),
    ("no_usage", "health", "known-answer", "no usage"),
    ("no_usage", "retrieval", "unfinished", "no usage"),
    ("server_error", "health", "known-answer", "server failed"),
    ("not_json", "health", "known-answer", "malformed"),
    ("stream_cut", "health", "known-answer-streamed", "broke off"),
    ("stream_error", "health", "known-answer-streamed", "error under status 200"),
    ("stream_no_done", "health", "known-answer-streamed", "stream is broken"),
    ("stream_no_finish", "health", "known-answer-streamed", "stream is broken"),
    ("stream_bad_chunk", "health", "known-answer-streamed", "malformed"),
    ("stream_drops_text", "health", "known-answer-streamed", "lost on its way"),
    ("stream_no_index", "tool_calls", "auto", "malformed.*streamed"),
    ("stream_same_index", "tool_calls", "parallel-same-tool", "share one index"),
    ("stream_repeats_name", "tool_calls", "auto", "did not write.*streamed"),
    ("tool_as_text", "tool_calls", "auto", "arrived as text: check `tool-call-parser`"),
    ("tool_as_text", "responses", "tool", "arrived as text"),
    ("tool_as_bare_json", "tool_calls", "auto", "arrived as text"),
    ("tool_truncated", "tool_calls", "auto", "truncated"),
    ("wrong_tool", "tool_calls", "named", "wrong tool"),
    ("wrong_arguments", "tool_calls", "auto", "wrong values"),
    ("broken_arguments", "tool_calls", "auto", "not JSON"),
    ("extra_argument", "tool_calls", "auto", "not in the schema"),
    ("stringly_types", "tool_calls", "integers", "type string, not integer"),
    ("composed_types", "tool_calls", "composed-schema", "oneOf"),
    ("digits_as_number", "tool_calls", "digits-stay-text", "type integer, not string"),
    ("markup_in_arguments", "tool_calls", "auto", "markup"),
    ("duplicate_ids", "tool_calls", "parallel-two-tools", "repeated"),
    ("positional_ids", "tool_calls", "ids-across-turns", "across turns"),
    ("drops_parallel", "tool_calls", "parallel-same-tool", "1 calls came for 2"),
    ("wrong_finish", "tool_calls", "auto", "finish_reason"),
    ("eager_tools", "tool_calls", "no-call-due", "none was due"),
    ("ignores_tool_choice", "tool_calls", "required", "no tool was called"),
    ("ignores_tool_choice", "tool_calls", "choice-none", "call"),
    ("ignores_tool_choice", "tool_calls", "named", "wrong tool"),
    ("ignores_tool_result", "tool_calls", "tool-error", "not shown all of a tool message"),
    ("thinking_tools_loop", "tool_calls", "thinking-on", "reasoning fell into a loop"),
    ("ignores_thinking", "tool_calls", "thinking-on", "no reasoning came"),
    ("lost_middle", "retrieval", "2000-at-50", "not retrieved"),
    ("clips_prompt", "retrieval", "2000-at-95", "silently truncated"),
    ("claims_cache", "retrieval", "2000-at-5", "from a cache"),
    ("json_fenced", "json", "flat", "not JSON"),
    ("json_off_schema", "json", "nested", "title is missing"),
    ("json_wrong", "json", "flat", "wrong values"),
    ("code_wrong", "coding", "add", "fails its tests"),
    ("code_spins", "coding", "add", "time limit"),
    ("code_exits", "coding", "add", "SystemExit"),
    ("blind", "vision", "shape-1", "misread"),
    ("swaps_images", "vision", "two-images-1", "order"),
    ("drops_second_image", "vision", "two-images-2", "not shown the last image"),
    ("bad_ocr", "vision", "ocr-1", "misread"),
    ("no_responses", "responses", "plain", "no /v1/responses"),
    ("responses_unfinished", "responses", "streamed", "stream is broken"),
    ("responses_mismatch", "responses", "streamed", "stream is broken"),
    ("no_messages", "messages", "plain", "no /v1/messages"),
    ("messages_unfinished", "messages", "streamed", "stream is broken"),
    ("messages_drop_system", "messages", "instructions", "did not use the instructions"),
    ("counts_no_tokens", "messages", "count-tokens", "does not follow the prompt"),
    ("scores_constant", "completions", "score", "do not follow the text"),
    ("stream_drops_text", "completions", "streamed", "lost on its way"),
    ("admits_images", "admission", "too-many-images", "accepted"),
    ("admits_video", "admission", "video", "accepted"),
    ("admits_long", "admission", "long-prompt-streamed", "accepted"),
    ("refuses_images", "admission", "images-at-limit", "refused a valid request"),
    ("refusal_is_500", "admission", "long-prompt", "instead of refusing"),
    ("dies_on_refusal", "admission", "alive-afterwards", "server failed"),
    ("cache_never_loads", "cache", "answer-replay", "not exercised"),
    ("like_vllm", "cache", "answer-replay", "not exercised"),
    ("cache_corrupt", "cache", "answer-replay", "host tier is corrupt"),
    ("cache_corrupt_later", "cache", "answer-replay-again", "host tier is corrupt"),
    ("cache_breaks_tools", "cache", "tool-replay", "host tier is corrupt"),
    *(
        (fault, gate, case, cause)
        for gate in ("embedding", "rerank")
        for fault, case, cause in (
            ("generation_only", "shape", "`kind`"),
            ("pooling_constant", "shape", "input is ignored"),
            ("pooling_nan", "shape", "not finite"),
            ("pooling_drops_input", "shape", "missing or repeated"),
            ("pooling_cached", "repeat", "`disable-radix-cache`"),
            ("pooling_mixes_batch", "batch", "disagrees with single inputs"),
            ("pooling_senseless", "animals", "wrong document ranks first"),
        )
    ),
    ("pooling_big_endian", "embedding", "base64", "differ in base64|not finite"),
    ("rerank_worst_first", "rerank", "shape", "malformed"),
]
# These have tests of their own, in this folder or in tests/integration.
ELSEWHERE = {
    *("sleep_frees_nothing", "wake_dies", "wake_stalls", "wakes_wrong"),
    *("crash_on_start", "hang_on_start", "crash_on_first_request", "ignore_sigterm", "silent_override"),
    *("shifted_weights", "coarse_weights", "shifted_cache", "shifted_positions", "other_space"),
    *("scrambled_decode", "scrambled_cached", "nan_logprobs", "no_logprobs"),
    *("kills_itself", "needs_real_weights"),
    *("stop_generating", "trickle", "stream_stall", "stream_buffered", "lost_long", "slow", "slow_prefill"),
    *("responses_hides_cut", "cache_twice", "ignores_adapters", "drops_developer"),
    *("no_token_ids", "modest", "draft_never_accepted", "wide_batch_wrong"),
}
IN_THE_MODELS_NUMBERS = {
    *("wrong_answer", "hedged_answer", "lost_middle", "json_wrong", "blind", "swaps_images", "bad_ocr"),
    *("code_wrong", "code_spins", "code_exits", "eager_tools"),
}


def test_every_fault_has_a_test():
    assert {row[0] for row in CAUGHT} | ELSEWHERE == set(FAULTS)


@pytest.mark.parametrize(("fault", "gate", "case", "cause"), CAUGHT)
def test_fault_fails_its_gate(fault, gate, case, cause):
    options = dict(QUICK.get(gate, {}))
    if gate in ("tool_calls", "json", "responses"):
        options["select"] = [case]
    if gate == "vision":
        options.update(select=[case[:-2]], repeats=int(case[-1]))
    if fault == "ignores_thinking":
        options["expect_reasoning"] = True
    with double(fault, **DECLARED) as (target, _engine):
        result = run_gate(gate, target, options)
    assert (result["status"], result["passed"]) == ("failed", False)
    assert re.search(cause, failures(result)[case])
    assert KEY not in json.dumps(result)
    # Among the gate's other cases it would block too: it is not taken for the model's own mistake.
    assert "the model wrote it so" not in failures(result)[case] or fault in IN_THE_MODELS_NUMBERS


@pytest.mark.parametrize(
    ("fault", "gate"), sorted({row[:2] for row in CAUGHT if row[0] in IN_THE_MODELS_NUMBERS - {"code_spins"}})
)
def test_a_fault_that_token_ids_cannot_show_fails_the_whole_gate_with_no_reference(fault, gate):
    with double(fault, **DECLARED) as (target, _engine):
        assert run_gate(gate, target)["status"] == "failed"


@pytest.mark.parametrize(
    ("fault", "gate", "case", "cause"),
    [
        ("loses_spaces", "health", "prose", "run together"),
        ("loses_accents", "health", "accents", "several bytes"),
        ("drops_user_parts", "health", "message-shapes", "did not use this message"),
        ("empty", "health", "prose", "empty"),
        ("ignores_tool_result", "tool_calls", "tool-error", "result was not used"),
        ("stream_repeats_name", "tool_calls", "auto", "not offered"),
        ("drops_parallel", "tool_calls", "parallel-same-tool", "lost"),
    ],
)
def test_without_token_ids_the_reply_alone_is_judged(fault, gate, case, cause):
    with double(fault, "no_token_ids", concurrency=1) as (target, _engine):
        result = run_gate(gate, target, {"select": [case], "min_score": 0})
    assert result["status"] == "failed" and cause in failures(result)[case]


def test_the_burst_is_as_wide_as_the_engine_says_that_it_runs():
    with double("wide_batch_wrong") as (target, _engine):
        result = run_gate("health", target, {"select": []})
    assert result["metrics"]["concurrency"] == 32 and "check batching" in failures(result)["burst"]


@pytest.mark.parametrize("gate", [gate for gate in GATES if gate not in ("client", "adapters", "evals")])
def test_good_server_passes(gate):
    with double(pace=0.002 * (gate == "speed"), **DECLARED) as (target, _engine):
        result = run_gate(gate, target, QUICK["speed"] if gate == "speed" else {})
    assert result["passed"], result["msg"]
    assert len(result["cases"]) == {"tool_calls": 24, "vision": 18}.get(gate, len(result["cases"]))
    for metrics in (result["metrics"], *(case["metrics"] for case in result["cases"])):
        assert all(type(value) in (int, float) for value in metrics.values())


@pytest.mark.parametrize("gate", ["health", "tool_calls", "retrieval", "admission", "speed"])
def test_server_in_vllms_dialect_passes(gate):
    with double("like_vllm", pace=0.002 * (gate == "speed"), **DECLARED) as (target, _engine):
        result = run_gate(gate, target, QUICK.get(gate))
    assert result["passed"], result["msg"]


def test_retrieval_reaches_the_whole_context_and_finds_a_fault_only_there():
    with double("lost_long", flags=()) as (target, _engine):
        result = run_gate("retrieval", target, {"depths": [0.5]})
    assert list(failures(result)) == ["124338-at-50"]  # of 131,072, less the room for a reply
    assert result["cases"][-1]["metrics"]["tokens"] == pytest.approx(124338, rel=0.005)


@pytest.mark.parametrize(("declared", "longest"), [(None, 2880), (8192, 6988)])
def test_retrieval_ends_with_the_kv_pool_only_where_no_context_is_declared(monkeypatch, declared, longest):
    with double(context_length=declared) as (target, engine):
        monkeypatch.setattr(engine, "server_info", lambda: {"max_req_input_len": 4000})
        result = run_gate("retrieval", target, {"depths": [0.5]})
    assert result["cases"][-1]["metrics"]["length"] == longest and "holds 4000 tokens" in result["msg"]


def test_retrieval_repeats_its_needles_but_never_its_prompts():
    with double() as (target, _engine):
        first, second, other = (
            run_gate("retrieval", target, {"seed": seed, "lengths": [400]})["cases"] for seed in (7, 7, 8)
        )
    needles = [[case["expected"] for case in run] for run in (first, second, other)]
    assert needles[0] == needles[1] != needles[2]
    assert len({case["transcript"][0]["request"][:50] for case in first + second}) == 6


@pytest.mark.parametrize("dialect", [(), ("like_vllm",)])
def test_a_claimed_cache_hit_is_seen_in_each_servers_own_report(dialect):
    with double("claims_cache", *dialect) as (target, _engine):
        result = run_gate("retrieval", target, {"lengths": [2000], "depths": [0.1, 0.9]})
    assert ["from a cache" in cause for cause in failures(result).values()] == [True, True]


@pytest.mark.parametrize("case", ["plain", "streamed"])
def test_a_response_that_was_cut_just_short_of_its_limit_fails(case):
    with double("responses_hides_cut") as (target, _engine):
        whole, cut = (run_gate("responses", target, {"select": [case], "max_tokens": room}) for room in (64, 3))
    assert whole["passed"] and "Paris" in cut["cases"][0]["transcript"][0]["content"]
    assert "truncated" in failures(cut)[case]


@pytest.mark.parametrize("gate", ["health", "tool_calls", "responses", "retrieval", "vision"])
def test_a_vendors_sampling_reaches_every_request(gate, monkeypatch):
    sampling, sent, exchange = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "seed": 7}, [], Session.exchange

    def watched(session, path, body, *readers):
        sent.append(body)
        return exchange(session, path, body, *readers)

    monkeypatch.setattr(Session, "exchange", watched)
    with double() as (target, _engine):
        assert run_gate(gate, target, {**QUICK.get(gate, {}), "extra_body": sampling})["passed"]
    assert sent and all(body.items() >= sampling.items() for body in sent)


def test_a_length_beyond_the_context_is_not_quietly_shortened():
    with double() as (target, _engine):
        assert "does not fit" in run_gate("retrieval", target, {"lengths": [9000]})["msg"]


@pytest.mark.parametrize("flag", [("--enable-hierarchical-cache", "false"), ("--hicache-ratio", "1.0")])
def test_cache_without_a_usable_host_tier_is_not_exercised(flag):
    with double(flags=("--max-total-tokens", "8192", *flag)) as (target, _engine):
        result = run_gate("cache", target)
    assert result["status"] == "failed"
    assert "not exercised" in result["msg"]


@pytest.mark.parametrize(("cases", "declared"), [(["auto"], 2), (["auto", "required", "integers"], 3)])
def test_a_case_s_modes_go_side_by_side_within_the_declared_concurrency(monkeypatch, cases, declared):
    under_way, most, exchange = [], [], Session.exchange

    def counting(*given):
        under_way.append(None)
        most.append(len(under_way))
        reply = exchange(*given)
        under_way.pop()
        return reply

    monkeypatch.setattr(Session, "exchange", counting)
    with double(pace=0.02, concurrency=declared) as (target, _engine):
        assert run_gate("tool_calls", target, {"select": cases})["passed"]
    assert max(most) == declared


def test_burst_runs_at_the_declared_concurrency_and_soaks():
    with double(pace=0.02, concurrency=3) as (target, engine):
        result = run_gate("health", target, {"soak_seconds": 0.1, "select": []})
    assert result["passed"], result["msg"]
    assert result["metrics"]["concurrency"] == 3
    assert engine.counts["most_in_flight"] >= 2
    assert next(case for case in result["cases"] if case["name"] == "soak")["metrics"]["requests"] >= 6
