"""The cases that the Responses and Messages APIs share. Each is put in chat's form, which the API translates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ..client.calls import Turn, round_trip, suspecting_the_parser, tool_fields
from ..client.exam import Question
from ..client.fault import BadStatus, NotApplicable
from ..client.judge import check_addressed, expect_answer, expect_calls, expect_mention
from ..client.reply import Miss, Reply
from ..client.session import Assembler, Case, Session, user
from .health import ANSWER, QUESTION, RIVALS
from .tool_calls import NO_PARSER, UNUSED_RESULT, lacks_a_parser
from .tool_cases import BOOKING, ROOM, ROOM_QUESTION, ROOM_RESULT, WEATHER, call

Api = Callable[[Session, Turn], Reply]
Check = Callable[[Session, Api], None]


def exchange(
    session: Session,
    path: str,
    body: Mapping[str, Any],
    read_whole: Callable[[Reply, dict[str, Any]], None],
    assembler: Callable[[Reply], Assembler],
) -> Reply:
    """Ask on a route that the server may lack."""
    try:
        return session.exchange(path, body, read_whole, assembler)
    except BadStatus as fault:
        # The same status comes for a wrong url or an unknown model, and those are failures.
        if fault.status in (404, 405, 501) and session.server.card and "model" not in fault.body.lower():
            raise session.lacks(path, fault.got) from None
        raise


def text(session: Session, api: Api, stream: bool = False) -> None:
    expect_answer(api(session, Turn(user(QUESTION), (), stream=stream)), ANSWER, rivals=RIVALS)


def _instructions(session: Session, api: Api) -> None:
    history = [{"role": "system", "content": "The winning number is 582046."}, *user("What is the winning number?")]
    expect_mention(api(session, Turn(history, ())), "582046", "the model did not use the instructions")


def _call(session: Session, api: Api, turn: Turn) -> Reply:
    if lacks_a_parser(session):
        raise NotApplicable(NO_PARSER)
    with suspecting_the_parser(session, turn):
        reply = api(session, turn)
        expect_calls(reply, turn.wanted, turn.tools)
    return reply


def _tool(session: Session, api: Api, stream: bool = False) -> None:
    _call(session, api, Turn(user("What is the weather in Paris?"), [WEATHER], [call(WEATHER, city="Paris")], stream))


def _tool_result(session: Session, api: Api) -> None:
    reply = _call(session, api, Turn(user(ROOM_QUESTION), [BOOKING], [call(BOOKING, name="Alice")]))
    turn = Turn([*user(ROOM_QUESTION), *round_trip(Reply(calls=reply.calls), ROOM_RESULT)], [BOOKING])
    with suspecting_the_parser(session, turn):
        final = api(session, turn)
        expect_mention(final, ROOM, UNUSED_RESULT)
        check_addressed(final)


CASES: dict[str, tuple[Check, str]] = {
    "plain": (text, ANSWER),
    "streamed": (partial(text, stream=True), ANSWER),
    "instructions": (_instructions, "the number in the instructions"),
    "tool": (_tool, "a call of get_weather"),
    "tool-streamed": (partial(_tool, stream=True), "a call of get_weather"),
    "tool-result": (_tool_result, ROOM),
}


def _chat(session: Session, turn: Turn) -> Reply:
    return session.chat(turn.history, turn.stream, **tool_fields(turn.tools))


def question(session: Session, name: str, expected: str, check: Check, api: Api) -> Question:
    """These APIs give no token ids. A mistake is the model's own if it also makes it in chat, which does."""

    def ask(case: Case) -> None:
        try:
            check(session, api)
        except Miss as miss:
            if session.server.is_sglang:
                try:
                    check(session, _chat)
                except Miss as in_chat:
                    miss.reply.server_is_cleared = in_chat.is_the_models
            raise

    return Question(name, expected, ask)
