"""Tool calls come out right, in the forms that agents depend on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...base.spelling import suggest
from ...sglang import knobs
from ..client import exam, values
from ..client.calls import CHOICES, Records, Turn, round_trip, suspecting_the_parser, tool_fields
from ..client.fault import Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, CASE_THINKING, MODES, OPTIONAL, REQUESTS, Gate, chosen, own_cases
from ..client.judge import WRONG_ANSWER, check_addressed, expect_calls, expect_mention
from ..client.options import Option
from ..client.prose import check_script
from ..client.reply import Reply
from ..client.session import Case, Session, thinking_fields, user
from .tool_cases import ACROSS_TURNS, CASES, NAMES, WEATHER, call

UNUSED_RESULT = "the tool's result was not used"
NO_PARSER = f"the server has no {knobs.TOOL_CALLS}"


def lacks_a_parser(session: Session) -> bool:
    return bool(session.options["optional"]) and session.server.says.denies_tool_calls()


def _check_reasoning(reply: Reply, thinking: bool | None) -> None:
    if thinking and not reply.reasoning.strip():
        raise Fault("reasoning", "none", f"thinking is on, but no reasoning came: check {knobs.REASONING}")
    if thinking is False and reply.reasoning.strip():
        raise Fault("no reasoning", reply.reasoning, "thinking cannot be turned off: check the chat template")


def _check_ids(session: Session, history: list[dict[str, Any]], first: Reply, stream: bool) -> None:
    """A second turn; then a third with the first trimmed away, as agents do when their context fills."""
    ids, reply = [first.calls[0].id], first
    for city in ("Prague", "Athens"):
        history = [*history[-1:], *round_trip(reply, '{"sky": "clear"}')]
        history += [{"role": "assistant", "content": "The sky is clear."}, *user(f"What is the weather in {city}?")]
        reply = _take_turn(session, Turn(history, [WEATHER], [call(WEATHER, city=city)], stream), {})
        ids.append(reply.calls[0].id)
        if len(set(ids)) < len(ids):
            raise Fault("a new id in every turn", ids, "call ids repeat across turns, on which agents can loop")


def _take_turn(session: Session, turn: Turn, spec: Mapping[str, Any], cause: str = WRONG_ANSWER) -> Reply:
    """The due calls must come, or else the case's answer."""
    fields = {**tool_fields(turn.tools, turn.choice), **thinking_fields(spec.get("thinking"))}
    with suspecting_the_parser(session, turn):
        reply = session.chat(turn.history, turn.stream, **fields)
        if turn.wanted:
            expect_calls(reply, turn.wanted, turn.tools, spec.get("lines", False))
            return reply
        expect_mention(reply, spec["answer"], cause)
        if spec in CASES:  # a user's own case may be in any language, and about users
            check_addressed(reply)
            check_script(reply.content)
    return reply


def _play(session: Session, spec: Mapping[str, Any], stream: bool) -> None:
    history = [{"role": "system", "content": spec["system"]}] if spec.get("system") else []
    history += user(spec["prompt"])
    reply = _take_turn(session, Turn(history, spec["tools"], spec["calls"], stream, spec.get("choice")), spec)
    if not spec["calls"]:
        return
    if session.options["expect_reasoning"]:
        _check_reasoning(reply, spec.get("thinking"))
    if spec.get("result"):
        turns = history + round_trip(reply, spec["result"], spec.get("parts", False))
        if stream and turns[len(history)]["content"] is None:
            del turns[len(history)]["content"]  # which is as legal as null
        _take_turn(session, Turn(turns, spec["tools"], stream=stream), spec, UNUSED_RESULT)
    if spec["name"] == ACROSS_TURNS:
        _check_ids(session, history, reply, stream)


def _ask(session: Session, spec: Mapping[str, Any], case: Case) -> None:
    with session.optional_switch(spec.get("thinking") if spec in CASES else None):
        session.in_each_mode(case, partial(_play, session, spec))


def run(session: Session) -> None:
    if lacks_a_parser(session):
        session.not_applicable["every case"] = NO_PARSER
        return
    questions = []
    for spec in chosen(CASES, session.options):
        expected = spec.get("answer") or spec["calls"]
        questions.append(exam.Question(spec["name"], expected, partial(_ask, session, spec), spec not in CASES))
    exam.examine(session, questions)


def check_calls(where: str, calls: Records, tools: Records) -> None:
    """Refuse a user's case that no model could pass."""
    schemas = {tool["name"]: tool["parameters"] for tool in tools}
    for wanted in calls:
        if wanted["name"] not in schemas:
            raise HearthError(f"{where} expects '{wanted['name']}', not in tools. {suggest(wanted['name'], schemas)}")
        flaw = values.violation(wanted["arguments"], schemas[wanted["name"]])
        if flaw:
            raise HearthError(f"{where} expects arguments that break the tool's own schema: {flaw}.")


def _check(options: Mapping[str, Any]) -> None:
    for spec in options["cases"]:
        where = f"Gate tool_calls, case {spec['name']}"
        choices = [*CHOICES, *(tool["name"] for tool in spec["tools"])]
        if spec["choice"] not in (None, *choices):
            raise HearthError(f"{where}: choice '{spec['choice']}' is unknown. {suggest(spec['choice'], choices)}")
        if bool(spec["result"]) != bool(spec["calls"] and spec["answer"]) or not (spec["calls"] or spec["answer"]):
            raise HearthError(f"{where}: give calls; or answer; or calls, result and answer.")
        check_calls(where, spec["calls"], spec["tools"])


_TOOL_NAME = Option("str", "The tool's name.", required=True)
TOOLS = Option(
    "list",
    "The tools on offer.",
    required=True,
    elements="dict",
    filled=True,
    fields={
        "name": _TOOL_NAME,
        "description": Option("str", "What it does."),
        "parameters": Option("dict", "The JSON Schema of its arguments.", required=True),
    },
)
CALLS = Option(
    "list",
    "The calls that must come, in any order.",
    [],
    elements="dict",
    fields={"name": _TOOL_NAME, "arguments": Option("dict", "The exact arguments.", {})},
)
GATE = Gate(
    "tool_calls",
    run,
    {
        **REQUESTS,
        "select": Option("list", "The built-in cases to run. Without it, all.", elements="str", choices=tuple(NAMES)),
        "modes": MODES,
        **exam.OPTIONS,
        "optional": OPTIONAL,
        "expect_reasoning": Option(
            "bool", "The model has a thinking switch, so reasoning must come with it on and not with it off.", False
        ),
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            tools=TOOLS,
            choice=Option("str", "One of auto, required and none, or a tool's name."),
            calls=CALLS,
            result=Option("str", "What the tool returns, for the model to carry on from."),
            answer=Option("str", "Words that the text must hold, after the result or when no call is due."),
            thinking=CASE_THINKING,
        ),
    },
    timeout=900,
    cost="60 short requests, side by side, and 3 more for each wrong call.",
    check=_check,
    schemas=lambda case: [tool["parameters"] for tool in case["tools"]],
)
