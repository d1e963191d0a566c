"""Tool calls come out right, in the forms that agents depend on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...base.errors import HearthError
from ...base.spelling import suggest
from ...sglang import knobs
from ..client import values
from ..client.fault import Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, CASE_THINKING, MODES, REQUESTS, Gate, chosen, own_cases
from ..client.judge import WRONG_ANSWER, check_addressed, expect_calls, expect_mention
from ..client.options import Option
from ..client.prose import check_script
from ..client.reply import Reply
from ..client.session import Session, thinking_fields, user
from .tool_cases import ACROSS_TURNS, CASES, NAMES, WEATHER, call

UNUSED_RESULT = "the tool's result was not used: the model ignored it, or the chat template dropped it"
_CHOICES = ("auto", "required", "none")


def tool_fields(tools: Sequence[Mapping[str, Any]], choice: str | None = None) -> dict[str, Any]:
    functions = [{key: value for key, value in tool.items() if value is not None} for tool in tools]
    fields: dict[str, Any] = {"tools": [{"type": "function", "function": function} for function in functions]}
    if choice:
        fields["tool_choice"] = choice if choice in _CHOICES else {"type": "function", "function": {"name": choice}}
    return fields


def _round_trip(reply: Reply, result: str, parts: bool = False) -> list[dict[str, Any]]:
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


def _check_reasoning(reply: Reply, thinking: bool | None) -> None:
    if thinking and not reply.reasoning.strip():
        raise Fault("reasoning", "none", f"thinking is on, but no reasoning came: check {knobs.REASONING}")
    if thinking is False and reply.reasoning.strip():
        raise Fault("no reasoning", reply.reasoning, "thinking cannot be turned off: check the chat template")


def _check_ids(session: Session, history: list[dict[str, Any]], first: Reply, stream: bool) -> None:
    """A second turn; then a third with the first trimmed away, as agents do when their context fills."""
    ids, reply = [first.calls[0].id], first
    for city in ("Prague", "Athens"):
        history = [*history[-1:], *_round_trip(reply, '{"sky": "clear"}')]
        history += [{"role": "assistant", "content": "The sky is clear."}, *user(f"What is the weather in {city}?")]
        reply = session.chat(history, stream, **tool_fields([WEATHER]))
        expect_calls(reply, [call(WEATHER, city=city)], [WEATHER])
        ids.append(reply.calls[0].id)
        if len(set(ids)) < len(ids):
            raise Fault("a new id in every turn", ids, "call ids repeat across turns, on which agents can loop")


def _expect_words(reply: Reply, spec: Mapping[str, Any], cause: str) -> None:
    """A user's own case may be in any language, and about users, so only ours are held to more than their words."""
    expect_mention(reply, spec["answer"], cause)
    if spec in CASES:
        check_addressed(reply)
        check_script(reply.content)


def _play(session: Session, spec: Mapping[str, Any], stream: bool) -> None:
    thinking = thinking_fields(spec.get("thinking"))
    history = [{"role": "system", "content": spec["system"]}] if spec.get("system") else []
    history += user(spec["prompt"])
    reply = session.chat(history, stream, **tool_fields(spec["tools"], spec.get("choice")), **thinking)
    if not spec["calls"]:
        _expect_words(reply, spec, WRONG_ANSWER)
        return
    expect_calls(reply, spec["calls"], spec["tools"], spec.get("lines", False))
    if session.options["expect_reasoning"]:
        _check_reasoning(reply, spec.get("thinking"))
    if spec.get("result"):
        turns = history + _round_trip(reply, spec["result"], spec.get("parts", False))
        if stream and turns[len(history)]["content"] is None:
            del turns[len(history)]["content"]  # which is as legal as null
        final = session.chat(turns, stream, **tool_fields(spec["tools"]), **thinking)
        _expect_words(final, spec, UNUSED_RESULT)
    if spec["name"] == ACROSS_TURNS:
        _check_ids(session, history, reply, stream)


def run(session: Session) -> None:
    for spec in chosen(CASES, session.options):
        thinking = spec.get("thinking") if spec in CASES else None
        with session.case(spec["name"], spec.get("answer") or spec["calls"]) as case, session.optional_switch(thinking):
            for stream in session.modes(case):
                _play(session, spec, stream)


def _check(options: Mapping[str, Any]) -> None:
    for spec in options["cases"]:
        where, schemas = f"Gate tool_calls, case {spec['name']}", {t["name"]: t["parameters"] for t in spec["tools"]}
        if spec["choice"] not in (None, *_CHOICES, *schemas):
            raise HearthError(
                f"{where}: choice '{spec['choice']}' is unknown. {suggest(spec['choice'], [*_CHOICES, *schemas])}"
            )
        if bool(spec["result"]) != bool(spec["calls"] and spec["answer"]) or not (spec["calls"] or spec["answer"]):
            raise HearthError(f"{where}: give calls; or answer; or calls, result and answer.")
        for wanted in spec["calls"]:
            if wanted["name"] not in schemas:
                raise HearthError(
                    f"{where} expects '{wanted['name']}', not in tools. {suggest(wanted['name'], schemas)}"
                )
            flaw = values.violation(wanted["arguments"], schemas[wanted["name"]])
            if flaw:
                raise HearthError(f"{where} expects arguments that break the tool's own schema: {flaw}.")


_TOOL_NAME = Option("str", "The tool's name.", required=True)
GATE = Gate(
    "tool_calls",
    run,
    {
        **REQUESTS,
        "select": Option("list", "The built-in cases to run. Without it, all.", elements="str", choices=tuple(NAMES)),
        "modes": MODES,
        "expect_reasoning": Option(
            "bool", "The model has a thinking switch, so reasoning must come with it on and not with it off.", False
        ),
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            tools=Option(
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
            ),
            choice=Option("str", "One of auto, required and none, or a tool's name."),
            calls=Option(
                "list",
                "The calls that must come, in any order.",
                [],
                elements="dict",
                fields={"name": _TOOL_NAME, "arguments": Option("dict", "The exact arguments.", {})},
            ),
            result=Option("str", "What the tool returns, for the model to carry on from."),
            answer=Option("str", "Words that the text must hold, after the result or when no call is due."),
            thinking=CASE_THINKING,
        ),
    },
    timeout=900,
    check=_check,
    schemas=lambda case: [tool["parameters"] for tool in case["tools"]],
)
