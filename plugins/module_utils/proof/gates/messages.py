"""The part of Anthropic's Messages API that agents use: text, streams, tools, and counting tokens."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...sglang.routes import COUNT_TOKENS, MESSAGES
from ..client import exam
from ..client.calls import Turn
from ..client.fault import Fault
from ..client.gate import OPTIONAL, REQUESTS_WITHOUT_SWITCH, Gate, select
from ..client.hygiene import check_reply
from ..client.messages import MessageStream, read_message
from ..client.reply import Reply, take
from ..client.session import Session, user
from . import agent_apis

_COUNTING = "count-tokens"
_COUNTED_WORDS = 100


def _message(message: Mapping[str, Any]) -> Mapping[str, Any]:
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    uses = []
    for made in message.get("tool_calls", ()):
        name, arguments = made["function"]["name"], json.loads(made["function"]["arguments"])
        uses.append({"type": "tool_use", "id": made["id"], "name": name, "input": arguments})
    return {"role": message["role"], "content": uses or message["content"]}


def _ask(session: Session, turn: Turn) -> Reply:
    body: dict[str, Any] = {"model": session.target.model, "temperature": 0, "max_tokens": session.max_tokens}
    body.update({**session.options["extra_body"], **session.sampling()}, stream=turn.stream, messages=[])
    for message in turn.history:
        if message["role"] == "system":
            body["system"] = message["content"]
        else:
            body["messages"].append(_message(message))
    for tool in turn.tools:
        offered = {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
        body.setdefault("tools", []).append(offered)
    reply = agent_apis.exchange(session, MESSAGES, body, read_message, MessageStream)
    check_reply(reply)
    return reply


def _read_count(reply: Reply, body: dict[str, Any]) -> None:
    reply.prompt_tokens = take(body, "input_tokens", "integer", required=True)


def _check_counting(session: Session) -> None:
    """Agents trim their history by this count."""
    with session.case(_COUNTING, f"about {_COUNTED_WORDS} tokens more for as many words") as case:
        counts = []
        for text in ("Hello.", "Hello." + " water" * _COUNTED_WORDS):
            body = {"model": session.target.model, "messages": user(text)}
            reply = agent_apis.exchange(session, COUNT_TOKENS, body, _read_count, MessageStream)
            counts.append(reply.prompt_tokens or 0)
        case.got = more = counts[1] - counts[0]
        if not _COUNTED_WORDS / 2 <= more <= _COUNTED_WORDS * 3:
            raise Fault(case.expected, counts, "the server's token count does not follow the prompt")


def run(session: Session) -> None:
    questions = []
    for name, (check, expected) in agent_apis.CASES.items():
        if name in session.options["select"]:
            questions.append(agent_apis.question(session, name, expected, check, _ask))
    exam.examine(session, questions)
    if _COUNTING in session.options["select"]:
        _check_counting(session)


GATE = Gate(
    "messages",
    run,
    {**REQUESTS_WITHOUT_SWITCH, "select": select([*agent_apis.CASES, _COUNTING]), **exam.OPTIONS, "optional": OPTIONAL},
    timeout=600,
    cost="7 short requests, side by side.",
)
