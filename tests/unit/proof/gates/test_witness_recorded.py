"""Token ids and forced calls, against what SmolLM2-360M did under real SGLang. `make witness` records it anew."""

import gzip
import json

import pytest

from tests.doubles.engine_contract import differences, send
from tests.unit.proof.gates.rig import KEY, double, failures, limits
from tests.witness.replay import FIXTURE, REQUESTS, fingerprint, judge

RECORDING = json.loads(gzip.decompress(FIXTURE.read_bytes()))
UNKNOWN = {"status": 500, "type": "text/plain", "body": "This request has not met a real engine."}


def replay(name, spoil=lambda body: body):
    def answer(path, body):
        reply = RECORDING["replies"].get(fingerprint(path, body), UNKNOWN)
        return {**reply, "body": spoil(reply["body"]) if path == "/v1/chat/completions" else reply["body"]}

    return judge(name, answer)


@pytest.mark.parametrize("name", REQUESTS)
def test_the_double_says_nothing_that_sglang_would_not(name):
    with double() as (target, _engine):
        ours = send(target.url, target.model, KEY, *REQUESTS[name])
    assert differences(ours, RECORDING["contract"][name]) == []
    assert ("_ids" in ours["body"]) == ("_ids" in RECORDING["contract"][name]["body"])


@pytest.mark.parametrize("name", ["completions", "messages", "unswallowed"])
def test_a_sound_server_passes_every_case(name):
    result = replay(name)
    assert result["passed"] and not failures(result) and not result["left_out"]


def test_a_tool_that_the_model_made_up_is_its_limit_once_the_right_call_has_come_through():
    result = replay("tools")
    assert result["passed"] and limits(result) == ["no-call-due", "hyphens-in-name"]
    made_up, *_rendering, forced = result["cases"][-1]["transcript"]
    assert '"name": "weather"' in made_up["written"] and "maps-mcp__get-weather" in forced["calls"]


def test_the_same_mistake_is_the_parsers_if_the_right_call_does_not_come_through():
    result = replay("tools", lambda body: body.replace('"name":"maps-mcp__get-weather"', '"name":"maps"'))
    assert result["status"] == "failed" and "`tool-call-parser`" in failures(result)["hyphens-in-name"]


def test_a_reasoning_parser_that_swallows_an_answer_is_named():
    assert "answered without thinking, and `reasoning-parser`" in failures(replay("swallowed"))["capital"]
