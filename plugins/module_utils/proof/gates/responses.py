"""The part of the Responses API that agents use: text, streams, tools, and no reasoning in the answer."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...sglang.routes import RESPONSES
from ..client import exam
from ..client.calls import Records, Turn
from ..client.gate import OPTIONAL, REQUESTS_WITHOUT_SWITCH, Gate, select
from ..client.hygiene import check_reply
from ..client.reply import Reply
from ..client.responses import ResponseStream, read_response
from ..client.session import Session
from . import agent_apis
from .health import ANSWER

_HELD_BACK = 2  # SGLang generates this many tokens fewer than max_output_tokens
_CASES = {**agent_apis.CASES, "reasoning": (agent_apis.text, f"{ANSWER}, with no reasoning in the answer")}


def _input(history: Records) -> dict[str, Any]:
    if len(history) == 1:
        return {"input": history[0]["content"]}
    fields: dict[str, Any] = {"input": []}
    for message in history:
        if message["role"] == "system":
            fields["instructions"] = message["content"]
        elif message["role"] == "user":
            fields["input"].append(message)
        elif message["role"] == "tool":
            item = {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
            fields["input"].append(item)
        for made in message.get("tool_calls", ()):
            fields["input"].append({"type": "function_call", "call_id": made["id"], **made["function"]})
    return fields


def _ask(session: Session, turn: Turn, **fields: Any) -> Reply:
    body: dict[str, Any] = {
        "model": session.target.model,
        "temperature": 0,
        "max_output_tokens": session.max_tokens,
        "store": False,
    }
    body.update({**session.options["extra_body"], **session.sampling()}, **fields)
    body.update(_input(turn.history), stream=turn.stream)
    if turn.tools:
        body["tools"] = [{"type": "function", **tool} for tool in turn.tools]
    reply = agent_apis.exchange(session, RESPONSES, body, read_response, ResponseStream)
    # Some servers call a response that they cut off "completed".
    if reply.finish == "stop" and (reply.output_tokens or 0) >= body["max_output_tokens"] - _HELD_BACK:
        reply.finish = "length"
    check_reply(reply)
    return reply


def run(session: Session) -> None:
    questions = []
    for name in session.options["select"]:
        check, expected = _CASES[name]
        api = partial(_ask, reasoning={"effort": "low"}) if name == "reasoning" else _ask
        questions.append(agent_apis.question(session, name, expected, check, api))
    exam.examine(session, questions)


GATE = Gate(
    "responses",
    run,
    {**REQUESTS_WITHOUT_SWITCH, "select": select(_CASES), **exam.OPTIONS, "optional": OPTIONAL},
    timeout=600,
    cost="8 short requests, side by side.",
)
