"""Whose fault a wrong tool call is. Each model writes calls in a form of its own, so the parser is put to a test."""

from __future__ import annotations

import json
import os.path
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...sglang.testimony import forcing
from . import values
from .fault import BadStatus, Fault
from .judge import expect_calls
from .markup import CHECK_TOOL_PARSER, THINKING_ENDS, TOOL
from .reply import Call, Miss, Reply
from .session import Session, thinking_fields

CHOICES = ("auto", "required", "none")
Records = Sequence[Mapping[str, Any]]
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"  # around JSON, the commonest form
_LONGEST_OPENING = 80  # characters with which a prompt opens the model's turn, and which a history may lack
_LAST_TAG = re.compile(r"<[^<>\s]+>\Z")


def tool_fields(tools: Records, choice: str | None = None) -> dict[str, Any]:
    if not tools:
        return {}
    functions = [{key: value for key, value in tool.items() if value is not None} for tool in tools]
    fields: dict[str, Any] = {"tools": [{"type": "function", "function": function} for function in functions]}
    if choice:
        fields["tool_choice"] = choice if choice in CHOICES else {"type": "function", "function": {"name": choice}}
    return fields


def round_trip(reply: Reply, result: str, parts: bool = False) -> list[dict[str, Any]]:
    """The assistant's turn and the tools' results as a client sends them back, ids unchanged.

    `parts`: in the other legal shape, with null for no text and each result as a list of parts.
    """
    calls = [
        {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": made.arguments}}
        for made in reply.calls
    ]
    turn: dict[str, Any] = {
        "role": "assistant",
        "content": reply.content or (None if parts else ""),
        "tool_calls": calls,
    }
    if reply.reasoning:
        turn["reasoning_content"] = reply.reasoning
    content = [{"type": "text", "text": result}] if parts else result
    return [turn, *({"role": "tool", "tool_call_id": made.id, "content": content} for made in reply.calls)]


@dataclass(frozen=True)
class Turn:
    """A request with tools, and the calls that are due."""

    history: Records
    tools: Records
    wanted: Records = ()
    stream: bool = False
    choice: str | None = None


@contextmanager
def suspecting_the_parser(session: Session, turn: Turn) -> Iterator[None]:
    """Around a turn. A mistake in it stays the model's own only if the server passes these tests too."""
    try:
        yield
    except Miss as miss:
        reply = miss.reply
        if miss.is_the_models and turn.tools:
            _check_choice(turn, miss)
            is_read = _check_written_calls(turn, reply)
            is_forced = bool(turn.wanted) and _check_forced(session, turn, reply)
            reply.server_is_cleared = is_read or (_has_written_values(reply) and (is_forced or not turn.wanted))
        raise


def _check_choice(turn: Turn, miss: Miss) -> None:
    """It is for the server to enforce tool_choice, whatever the model would like."""
    called = {call.name for call in miss.reply.calls}
    if turn.choice in (None, "auto") or miss.reply.finish == "length":
        return
    is_met = {"required": bool(called), "none": not called}.get(str(turn.choice), called == {turn.choice})
    if not is_met:
        raise Fault(miss.expected, miss.got, f"{miss.what}, so tool_choice is not enforced")


def _check_written_calls(turn: Turn, reply: Reply) -> bool:
    """Compare the calls that came with those written. False if they are in a form that cannot be read here."""
    answer = THINKING_ENDS.split(reply.written)[-1]
    if not (reply.calls or TOOL.search(answer) or any(tool["name"] in answer for tool in turn.tools)):
        return True
    written = []
    for block in answer.split(_OPEN)[1:]:
        text, closed, _rest = block.partition(_CLOSE)
        call = _parsed(text)
        is_call = closed and isinstance(call, dict) and isinstance(call.get("arguments"), dict)
        if not (is_call and any(tool["name"] == call.get("name") for tool in turn.tools)):
            return False
        written.append({"name": call["name"], "arguments": call["arguments"]})
    if not written or turn.choice == "none":
        return False
    came = [{"name": call.name, "arguments": _parsed(call.arguments)} for call in reply.calls]
    if not values.same(written, came):
        raise Fault(written, reply.shown(), f"{_difference(reply, written, turn)}: {CHECK_TOOL_PARSER}")
    return True


def _parsed(text: str) -> Any:
    try:
        return values.parse(text)
    except ValueError:
        return None


def _difference(reply: Reply, written: Records, turn: Turn) -> str:
    try:
        expect_calls(reply, written, turn.tools)
    except Miss as miss:
        return f"the model wrote its calls well, but {miss.what}"
    return "the calls came in another order than the model wrote them"


def _has_written_values(reply: Reply) -> bool:
    """Whether each word of the arguments that came is one that the model wrote."""
    arguments = " ".join(call.arguments for call in reply.calls)
    written = reply.written.lower()
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"\\(?:u[0-9a-fA-F]{4}|.)", " ", arguments))
    return all(word.lower() in written for word in words)


def _check_forced(session: Session, turn: Turn, mistaken: Reply) -> bool:
    """Have the model write the due calls, and see them through the parser. False if it cannot be made to."""
    fields = {**tool_fields(turn.tools), **thinking_fields(False)}
    try:
        text = _in_the_models_form(session, turn, mistaken, fields)
        if not text:
            return False
        reply, _proven = session.witnessed(session.chat_body(turn.history, turn.stream, **fields, **forcing(text)))
    except BadStatus as fault:
        if fault.refused:
            return False
        raise
    if text not in reply.written or reply.finish == "length":
        return False
    try:
        expect_calls(reply, turn.wanted, turn.tools)
    except Miss as miss:
        cause = f"the model was made to write the right calls, but {miss.what}: {CHECK_TOOL_PARSER}"
        raise Fault(text, miss.got, cause) from None
    return True


def _in_the_models_form(session: Session, turn: Turn, mistaken: Reply, fields: Mapping[str, Any]) -> str:
    """The due calls as the chat template writes them in a history, or else as its prompt describes them."""
    calls = []
    for number, due in enumerate(turn.wanted):
        calls.append(Call(f"call{number:05}", due["name"], json.dumps(due.get("arguments") or {}, ensure_ascii=False)))
    histories = turn.history, [*turn.history, *round_trip(Reply(calls=calls), "Done.")]
    before, after = (session.witnessed(session.chat_body(each, max_tokens=1, **fields))[0].prompt for each in histories)
    shared = os.path.commonprefix([before, after])  # noqa: RUF071 (they are no paths)
    added = after[len(re.sub(r"<[^<>]*\Z", "", shared)) :]  # the two may part inside a tag
    end_of_turn = _LAST_TAG.search(mistaken.written)
    carries_on = shared and len(before) - len(shared) < _LONGEST_OPENING
    if carries_on and end_of_turn and end_of_turn[0] in added:
        text = THINKING_ENDS.split(added.partition(end_of_turn[0])[0])[-1].strip()
        if calls[0].name in text:
            return text
    if _OPEN not in before:
        return ""
    return "\n".join(f'{_OPEN}\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n{_CLOSE}' for call in calls)
