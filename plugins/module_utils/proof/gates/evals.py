"""The user's own conversations, from a JSON Lines file. They are scored, and held to what the live release did."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import digest
from ..client import exam, values
from ..client.calls import Turn, suspecting_the_parser, tool_fields
from ..client.gate import CASE_NAME, CASE_THINKING, REQUESTS, Gate, own_cases
from ..client.judge import expect_calls, expect_mention
from ..client.options import Option, check_table
from ..client.session import Case, Session, thinking_fields, user
from .tool_calls import CALLS, TOOLS, check_calls

MOST_BYTES = 2**19  # each generation stores its cases
_ROLES = ("system", "developer", "user", "assistant", "tool")
_FIELDS = {
    "name": CASE_NAME,
    "prompt": Option("str", "The user's message, in a case of one turn."),
    "messages": Option("list", "The turns so far, as a chat request has them.", elements="dict", filled=True),
    "tools": Option("list", TOOLS.help, elements="dict", fields=TOOLS.fields),
    "answer": Option("str", "Words that the reply must hold, in any letter case."),
    "calls": CALLS,
    "thinking": CASE_THINKING,
}


def read_cases(text: str, source: str) -> list[dict[str, Any]]:
    """The checked cases of a JSON Lines text. One without a name is called after its line."""
    if len(text.encode()) > MOST_BYTES:
        raise HearthError(f"{source} is larger than {MOST_BYTES // 1024} KiB. Give a sample of its cases.")
    cases = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            cases.append(_read_case(line, f"{source}, line {number}", f"line-{number}"))
    if not cases:
        raise HearthError(f"{source} holds no case. Write one JSON object on each line.")
    return cases


def _read_case(line: str, where: str, name: str) -> dict[str, Any]:
    try:
        written = values.parse(line)
    except ValueError as error:
        raise HearthError(f"{where} is not JSON ({error}). Write one whole object on each line.") from None
    if not isinstance(written, dict):
        raise HearthError(f"{where} is not a JSON object. Write one case on each line.")
    if isinstance(written.get("tools"), list):
        written["tools"] = list(map(_function_of, written["tools"]))
    case = check_table(where, _FIELDS, {"name": name, **written})
    _check_case(where, case)
    return case


def _function_of(tool: Any) -> Any:
    """A tool may be written as a chat request has it."""
    return tool.get("function", tool) if isinstance(tool, dict) else tool


def _check_case(where: str, case: Mapping[str, Any]) -> None:
    if bool(case["prompt"]) == bool(case["messages"]):
        raise HearthError(f"{where}: give either prompt or messages.")
    if bool(case["answer"]) == bool(case["calls"]):
        raise HearthError(f"{where}: give either answer or calls, for the reply that is due.")
    for message in case["messages"] or ():
        content = message.get("content") or ""
        is_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
        if message.get("role") not in _ROLES or not (isinstance(content, str) or is_parts):
            raise HearthError(
                f"{where}: each message needs a role ({', '.join(_ROLES)}), and text or parts as content."
            )
    if case["messages"] and case["messages"][-1]["role"] == "assistant":
        raise HearthError(f"{where}: the last message is the assistant's. Give what it must say as answer or calls.")
    check_calls(where, case["calls"], case["tools"] or ())


def _check(options: Mapping[str, Any]) -> None:
    for case in options["cases"]:
        _check_case(f"Gate evals, case {case['name']}", case)


def _ask(session: Session, spec: Mapping[str, Any], case: Case) -> None:
    turn = Turn(spec["messages"] or user(spec["prompt"]), spec["tools"] or (), spec["calls"])
    with suspecting_the_parser(session, turn):
        reply = session.chat(turn.history, **tool_fields(turn.tools), **thinking_fields(spec["thinking"]))
        if turn.wanted:
            expect_calls(reply, turn.wanted, turn.tools)
        else:
            expect_mention(reply, spec["answer"])


def _from_file(name: str) -> list[dict[str, Any]]:
    try:
        return read_cases(Path(name).read_text(encoding="utf-8-sig"), name)
    except (OSError, UnicodeDecodeError) as error:
        raise HearthError(f"Cannot read {name} as UTF-8 text: {error}.") from None


def run(session: Session) -> None:
    options, before = session.options, session.target.answers
    questions = []
    for spec in [*options["cases"], *(_from_file(options["file"]) if options["file"] else ())]:
        key = digest({**spec, "name": ""})  # so that a case which moves is known, and an edited one is new
        questions.append(
            exam.Question(spec["name"], spec["answer"] or spec["calls"], partial(_ask, session, spec), key=key)
        )
    if not questions:
        session.notes.append("No case is given in file or cases.")
        return
    cases = exam.examine(session, questions)
    right = [case for case in cases if case.fault is None]
    session.metrics["score"] = round(len(right) / len(cases), 4)
    known = [case for case in cases if case.key in before]
    compared = "No earlier release has met them."
    if known:
        then, now = sum(before[case.key] for case in known), sum(case in right for case in known)
        compared = f"Of the {len(known)} that the live release met, it had {then} right, and this one has {now}."
    session.remarks.append(f"Your cases score {session.metrics['score']:.0%}. {compared}")


GATE = Gate(
    "evals",
    run,
    {
        **REQUESTS,
        "file": Option(
            "str",
            "A JSON Lines file with one of `cases` on each line, whose name may be left out. "
            "An inventory's file is on the controller, and a module's where the module runs.",
        ),
        "cases": own_cases(**_FIELDS),
        **exam.OPTIONS,
    },
    timeout=1800,
    stages=("direct",),
    check=_check,
    schemas=lambda case: [tool["parameters"] for tool in case["tools"] or ()],
    cost="One request for each case, side by side.",
)
