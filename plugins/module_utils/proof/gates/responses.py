"""The part of the Responses API that agents use: text, streams, tools, and no reasoning in the answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..client.claims import mentions
from ..client.fault import BadStatus, Fault
from ..client.gate import REQUESTS, Gate, select
from ..client.hygiene import check_reply
from ..client.judge import check_addressed, expect_answer, expect_calls, expect_mention
from ..client.reply import Reply
from ..client.responses import ResponseStream, read_response
from ..client.session import Session, user
from .health import ANSWER, QUESTION, RIVALS
from .tool_calls import UNUSED_RESULT
from .tool_cases import BOOKING, ROOM, ROOM_QUESTION, ROOM_RESULT, WEATHER, call

_HELD_BACK = 2  # SGLang generates this many tokens fewer than max_output_tokens


def _ask(session: Session, given: Any, stream: bool = False, **fields: Any) -> Reply:
    body: dict[str, Any] = {
        "model": session.target.model,
        "temperature": 0,
        "max_output_tokens": session.max_tokens,
        "store": False,
    }
    body.update(session.options["extra_body"], **fields, input=given, stream=stream)
    try:
        reply = session.exchange("/v1/responses", body, read_response, ResponseStream)
    except BadStatus as fault:
        # The same status comes for a wrong url or an unknown model, and those are failures.
        if fault.status in (404, 405, 501) and session.server.card and "model" not in fault.body.lower():
            raise session.lacks("/v1/responses", fault.got) from None
        raise
    # Some servers call a response that they cut off "completed".
    if reply.finish == "stop" and (reply.output_tokens or 0) >= body["max_output_tokens"] - _HELD_BACK:
        reply.finish = "length"
    check_reply(reply)
    return reply


def _text(session: Session, stream: bool = False, **fields: Any) -> None:
    expect_answer(_ask(session, QUESTION, stream, **fields), ANSWER, rivals=RIVALS)


def _instructions(session: Session) -> None:
    reply = _ask(session, user("What is the winning number?"), instructions="The winning number is 582046.")
    if not mentions(reply.content, "582046"):
        raise Fault("582046", reply.shown(), "the model did not use the instructions")


def _tool(session: Session, stream: bool = False) -> None:
    reply = _ask(session, "What is the weather in Paris?", stream, tools=[{"type": "function", **WEATHER}])
    expect_calls(reply, [call(WEATHER, city="Paris")], [WEATHER])


def _tool_result(session: Session) -> None:
    tools, history = [{"type": "function", **BOOKING}], user(ROOM_QUESTION)
    reply = _ask(session, history, tools=tools)
    expect_calls(reply, [call(BOOKING, name="Alice")], [BOOKING])
    made = reply.calls[0]
    history = [
        *history,
        {"type": "function_call", "call_id": made.id, "name": made.name, "arguments": made.arguments},
        {"type": "function_call_output", "call_id": made.id, "output": ROOM_RESULT},
    ]
    final = _ask(session, history, tools=tools)
    expect_mention(final, ROOM, UNUSED_RESULT)
    check_addressed(final)


_CASES: dict[str, tuple[Callable[[Session], None], str]] = {
    "plain": (_text, ANSWER),
    "streamed": (partial(_text, stream=True), ANSWER),
    "instructions": (_instructions, "the number in the instructions"),
    "tool": (_tool, "a call of get_weather"),
    "tool-streamed": (partial(_tool, stream=True), "a call of get_weather"),
    "tool-result": (_tool_result, ROOM),
    "reasoning": (partial(_text, reasoning={"effort": "low"}), f"{ANSWER}, with no reasoning in the answer"),
}


def run(session: Session) -> None:
    for name in session.options["select"]:
        check, expected = _CASES[name]
        with session.case(name, expected):
            check(session)


GATE = Gate(
    "responses",
    run,
    {**{name: option for name, option in REQUESTS.items() if name != "thinking"}, "select": select(_CASES)},
    timeout=600,
)
