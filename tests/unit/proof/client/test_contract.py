"""The double and the gates' readers, against replies recorded from real SGLang 0.5.23."""

import json
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.fault import Fault
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.hygiene import check_reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.judge import expect_answer, expect_calls
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.reply import Reply, read_chat, read_object
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.responses import ResponseStream, read_response
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.stream import ChatStream, events
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.tool_cases import WEATHER, call

from tests.doubles.engine_contract import REQUESTS, ask, differences
from tests.unit.proof.gates.rig import KEY, double

FIXTURES = Path(__file__).resolve().parents[3] / "fixtures/gates"


def recorded(name, variant=""):
    return json.loads((FIXTURES / f"sglang-0.5.23{variant}.json").read_text())["replies"][name]


def judge(name, variant=""):
    reply, body = Reply(), recorded(name, variant)["body"]
    read_whole, assembler = (read_response, ResponseStream) if name.startswith("response") else (read_chat, ChatStream)
    if name.endswith("streamed"):
        stream = assembler(reply)
        any(stream.add(data) for data in events([body.encode()]))
        stream.close()
    else:
        read_whole(reply, read_object(body))
    check_reply(reply)
    if "tool" in name:
        expect_calls(reply, [call(WEATHER, city="Paris")], [WEATHER])
    else:
        expect_answer(reply, "Paris")


@pytest.mark.parametrize("name", REQUESTS)
def test_double_says_nothing_that_sglang_would_not(name):
    with double() as (target, _engine):
        assert differences(ask(name, target.url, target.model, KEY), recorded(name)) == []


def test_the_comparison_notices_a_difference():
    with double("like_vllm", "stream_no_done") as (target, _engine):
        for name in ("chat", "chat-streamed", "tokenize"):
            assert differences(ask(name, target.url, target.model, KEY), recorded(name))


@pytest.mark.parametrize(
    "name",
    ["chat", "chat-streamed", "tool", "tool-streamed", "response", "response-streamed", "response-tool-streamed"],
)
def test_real_replies_pass(name):
    judge(name)


@pytest.mark.parametrize("name", ["tool", "tool-streamed"])
def test_real_replies_under_a_wrong_parser_fail(name):
    """The same model and template, started with --tool-call-parser qwen3_coder."""
    with pytest.raises(Fault, match="`tool-call-parser`"):
        judge(name, "-wrong-parser")
