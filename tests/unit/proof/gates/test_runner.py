"""What holds for every gate: time limits, waivers, secrecy, options and users' own cases."""

import json
import socket
import time
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.session import Session, thinking_fields
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import health, pictures, probe
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import GATES, check_options, run_gate

from tests.unit.proof.gates.rig import KEY, canned, double, failures
from tools import gate_docs

TOOL = {"name": "ping", "parameters": {"type": "object", "properties": {"port": {"type": "integer"}}}}


@pytest.mark.parametrize("fault", ["stop_generating", "trickle", "stream_stall"])
def test_gate_ends_whatever_the_server_does(fault):
    with double(fault) as (target, engine):
        result = run_gate("tool_calls", target, {"timeout": 0.3, "waive": {"auto": "It cannot hide the rest."}})
        engine.faults = frozenset()
    assert result["status"] == "failed"
    assert "timed out" in failures(result)["unfinished"]
    assert result["seconds"] < 10  # each of these faults lasts for ever


def test_keep_alives_do_not_hide_a_stall():
    with double("stream_stall") as (target, _engine):
        result = run_gate("tool_calls", target, {"stall_timeout": 0.1, "select": ["auto"]})
    assert "stream stalled" in failures(result)["auto"]


@pytest.mark.parametrize("gate", [gate for gate in GATES if gate not in ("client", "adapters", "evals")])
def test_no_server_is_a_failure_and_no_exception(gate):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run_gate(gate, Target(f"http://127.0.0.1:{closed.getsockname()[1]}", "demo"))
    assert result["status"] == "failed"
    assert "cannot connect" in result["msg"]


def test_a_failed_request_is_not_sent_again():
    with double("server_error") as (target, engine):
        run_gate("tool_calls", target, {"select": ["auto"], "modes": ["plain"]})
    assert engine.counts["requests"] == 1


def test_waiver_covers_only_its_case_and_stays_on_the_record():
    options = {"select": ["auto", "ids-across-turns"], "waive": {"ids-across-turns": "No trimming.", "typo": "x"}}
    with double("positional_ids") as (target, engine):
        result = run_gate("tool_calls", target, options)
        engine.faults = frozenset({"wrong_arguments"})
        assert run_gate("tool_calls", target, options)["status"] == "failed"
        alone = run_gate("tool_calls", target, {**options, "select": ["ids-across-turns"]})
    assert result["passed"]
    assert [(case["passed"], case["waived"]) for case in result["cases"]] == [(True, None), (False, "No trimming.")]
    assert "typo" in result["msg"]
    assert (alone["status"], alone["passed"]) == ("not_applicable", False)


def test_skipped_gate_is_not_a_pass_and_sends_nothing():
    with double() as (target, engine):
        result = run_gate("vision", target, {"skip": "Text only.", "blocking": "no"})
    assert (result["status"], result["passed"], result["blocking"]) == ("not_applicable", False, False)
    assert "Text only." in result["msg"]
    assert engine.counts["requests"] == 0


def test_a_key_that_the_server_echoes_is_in_no_result():
    with canned(lambda request: (401, {}, {"error": request.headers["Authorization"] * 50})) as url:
        result = run_gate("health", Target(url, "demo", KEY))
    assert "check api_key" in result["msg"]
    assert KEY[:8] not in json.dumps(result)


def test_key_follows_neither_a_redirect_nor_a_proxy_for_loopback(monkeypatch):
    seen = []
    with canned(lambda request: seen.append(request.path) or (200, {}, {})) as elsewhere:
        monkeypatch.setenv("http_proxy", elsewhere)
        monkeypatch.setenv("no_proxy", "")
        with canned(lambda request: (307, {"Location": elsewhere + request.path}, {})) as url:
            assert "redirects" in run_gate("health", Target(url, "demo", KEY))["msg"]
    assert not seen


def test_another_host_is_reached_through_the_proxy(monkeypatch):
    seen = []
    with canned(lambda request: seen.append(request.path) or (200, {}, {"data": [{"id": "demo"}]})) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        result = probe.alive(Target("http://engine.invalid:81/base", "demo"), 30)
    assert seen[0] == "http://engine.invalid:81/base/v1/models"
    assert list(failures(result)) == ["completion"]


def test_a_health_endpoint_that_fails_only_after_a_long_wait_means_busy(monkeypatch):
    monkeypatch.setattr(health, "_BUSY_SECONDS", 0)
    with double("unready") as (target, _engine):
        result = run_gate("health", target)
    assert result["passed"]
    assert "ready" not in [case["name"] for case in result["cases"]]


def test_url_may_end_in_v1_and_an_alias_may_answer_under_another_name():
    with double("fallback_model", routed=True) as (target, _engine):
        assert run_gate("health", replace(target, url=f"{target.url}/v1/"))["passed"]


@pytest.mark.parametrize("url", ["127.0.0.1:80", "ftp://host", "http://", "http://host:port", "http://a:b@host"])
def test_unusable_url_is_named(url):
    with pytest.raises(HearthError, match="url must look like"):
        run_gate("health", Target(url, "demo"))


@pytest.mark.parametrize(
    ("fault", "alive"),
    [
        ("", True),
        ("like_vllm,think_leak", True),
        ("empty", False),
        ("aborted", False),
        ("all_reasoning,truncated", True),
        ("garbage", False),
        ("wrong_model", False),
    ],
)
def test_alive_takes_one_completion(fault, alive):
    with double(fault) as (target, engine):
        result = probe.alive(target, 30)
    assert (result["gate"], result["passed"], engine.counts["requests"]) == ("alive", alive, 1)


def test_a_cases_thinking_switch_is_laid_over_the_users_template_settings():
    options = check_options("health", {"thinking": False, "extra_body": {"chat_template_kwargs": {"style": "terse"}}})
    with double() as (target, _engine):
        body = Session(target, options, time.monotonic() + 60).chat_body([], **thinking_fields(True))
    assert body["chat_template_kwargs"] == {"enable_thinking": True, "thinking": True, "style": "terse"}


OWN = {
    "health": ({"prompt": "What is the capital of Spain?"}, "answer", "Madrid", "Rome"),
    "tool_calls": (
        {"prompt": "Please ping port 22.", "tools": [TOOL]},
        "calls",
        *([{"name": "ping", "arguments": {"port": port}}] for port in (22, 23)),
    ),
    "json": ({"prompt": "The port is 22.", "schema": TOOL["parameters"]}, "value", {"port": 22}, {"port": 23}),
    "coding": (
        {"prompt": "Write the function `add(a, b)`.", "function": "add"},
        "tests",
        *([{"arguments": ["a", "b"], "returns": text}] for text in ("ab", "ba")),
    ),
    "vision": (
        {"prompt": "What number is written here?", "images": [pictures.number("23456789", 7)["image_url"]["url"]]},
        "answer",
        23456789,
        2345678,
    ),
}


@pytest.mark.parametrize("gate", OWN)
def test_own_cases_are_judged(gate):
    shared, key, right, wrong = OWN[gate]
    cases = [{"name": "right", key: right, **shared}, {"name": "wrong", key: wrong, **shared}]
    with double() as (target, _engine):
        result = run_gate(gate, target, {"cases": cases, **({} if gate == "health" else {"select": []})})
    assert list(failures(result)) == ["wrong"]


@pytest.mark.parametrize(
    ("gate", "options", "message"),
    [
        ("tool_call", {}, "Did you mean tool_calls"),
        ("health", {"timout": 5}, "Did you mean timeout"),
        ("health", {"timeout": True}, "must be a number"),
        ("health", {"timeout": "nan"}, "must be a number"),
        ("health", {"timeout": 0}, "at least"),
        ("health", {"soak_seconds": 900}, "does not fit"),
        ("health", {"stages": []}, "is empty"),
        ("health", {"stages": ["route"]}, "Did you mean routed"),
        ("health", {"skip": " "}, "is blank"),
        ("health", {"waive": {"burst": ""}}, "needs a reason"),
        ("health", {"waive": {"unfinished": "slow"}}, "cannot be waived"),
        ("health", {"cases": [{"name": "a", "prompt": "b"}]}, "needs 'answer'"),
        ("retrieval", {"depths": [50]}, "at most 1"),
        ("retrieval", {"lengths": [500, 500]}, "twice"),
        ("retrieval", {"lengths": [500.5]}, "whole number"),
        ("json", {"select": []}, "no case to run"),
        ("json", {"cases": [{"name": "a", "prompt": "b", "schema": {"type": "object"}, "value": 1}]}, "own schema"),
        ("tool_calls", {"select": ["auto", "auto"]}, "two cases"),
        ("tool_calls", {"cases": [{"name": "a", "prompt": "b", "tools": [TOOL]}]}, "give calls"),
        (
            "tool_calls",
            {"cases": [{"name": "a", "prompt": "b", "tools": [TOOL], "calls": [{"name": "pong"}]}]},
            "Did you mean ping",
        ),
    ],
)
def test_bad_options_are_refused_with_the_fix(gate, options, message):
    with pytest.raises(HearthError, match=message):
        check_options(gate, options)


@pytest.mark.parametrize("gate", GATES)
def test_checked_options_are_canonical(gate):
    checked = check_options(gate, {"timeout": "45", "blocking": "yes"})
    assert json.dumps(checked) == json.dumps(check_options(gate, {"timeout": 45}))
    assert json.dumps(check_options(gate, json.loads(json.dumps(checked)))) == json.dumps(checked)


def test_modules_and_reference_match_the_option_tables():
    stale = [path.name for path, text in gate_docs.files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run tools/gate_docs.py."
