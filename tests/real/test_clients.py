"""OpenAI's and Anthropic's own clients, through the balancer and a router to real SGLang."""

import json
import os
from urllib.parse import urlsplit

import anthropic
import openai
import pytest

from tests.integration.router.balancing import balancing
from tests.integration.router.rig import running

KEY = "client-key"
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER = [{"role": "user", "content": "What is the weather in Paris?"}]
TOOL = {"name": "get_weather", "description": "Get the current weather in a city"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOO_LONG = [{"role": "user", "content": "word " * 9000}]
GREEDY = {"extra_body": {"temperature": 0}}


@pytest.fixture(scope="module")
def url():
    route = {
        "service": "real",
        "release": "real-1",
        "port": urlsplit(os.environ["HEARTH_REAL_URL"]).port,
        "served_name": os.environ["HEARTH_REAL_NAME"],
        "key": os.environ["HEARTH_REAL_KEY"] or None,
    }
    with running(api_keys=[KEY]) as router, balancing({"a": router}, api_keys=[KEY]) as balancer:
        router.route({"llm": route, "down": None})
        balancer.await_ready("llm", "a")
        yield f"http://127.0.0.1:{balancer.port}"


@pytest.fixture
def chat(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        yield client.chat.completions


@pytest.fixture
def messages(url):
    with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0) as client:
        yield client.messages


def test_openai_streams_a_text(chat):
    chunks = chat.create(model="llm", messages=CAPITAL, max_tokens=12, stream=True, **GREEDY)
    assert "Paris" in "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_openai_streams_a_tool_call(chat):
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    with chat.stream(model="llm", messages=WEATHER, tools=tools, max_tokens=64, **GREEDY) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})


def test_anthropic_streams_a_text(messages):
    with messages.stream(model="llm", messages=CAPITAL, max_tokens=12, **GREEDY) as stream:
        assert "Paris" in "".join(stream.text_stream)


def test_anthropic_streams_a_tool_call(messages):
    tools = [{**TOOL, "input_schema": SCHEMA}]
    with messages.stream(model="llm", messages=WEATHER, tools=tools, max_tokens=64, **GREEDY) as stream:
        message = stream.get_final_message()
    (call,) = [block for block in message.content if block.type == "tool_use"]
    assert (call.name, call.input, message.stop_reason) == ("get_weather", {"city": "Paris"}, "tool_use")


REFUSALS = {
    "the balancer": ({"model": "none"}, "NotFoundError", "does not exist"),
    "a host": ({"model": "down"}, "InternalServerError", "not running"),
    "the engine": ({"messages": TOO_LONG}, "BadRequestError", "longer than"),
    "a key": ({"extra_headers": {"Authorization": "Bearer wrong"}}, "AuthenticationError", "API key"),
}


@pytest.mark.parametrize("origin", REFUSALS)
def test_both_read_errors(chat, messages, origin):
    fields, kind, words = REFUSALS[origin]
    request = {"model": "llm", "messages": CAPITAL, "max_tokens": 4, **fields}
    with pytest.raises(getattr(openai, kind)) as caught:
        chat.create(**request)
    assert words in caught.value.body["message"]
    with pytest.raises(getattr(anthropic, kind)) as caught:
        messages.create(**request)
    error = caught.value.body
    assert error["type"] == "error" and error["error"]["type"] and words in error["error"]["message"]
