"""Whether an answer, or a set of tool calls, is the right one."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...sglang import knobs
from . import values
from .claims import gives, mentions
from .fault import Fault
from .markup import (
    AS_TEXT,
    CHECK_REASONING_PARSER,
    CHECK_TOOL_PARSER,
    IN_REASONING,
    boxed,
    call_in_reasoning,
    without_designed,
)
from .prose import check_script
from .reply import Miss, Reply

WRONG_ANSWER = "wrong answer in a well-formed reply"
_LONGEST_ANSWER = 1500
# How a model talks to itself, and never to its caller.
_MUSING = re.compile(
    r"\bthe user(?:'s (?:question|request|query)| (?:\w+ )?(?:ask|want|request|said|says|need|provided|gave))"
    r"|\b(?:tell|inform|answer|to) the user\b|\blet me (?:think|see)\b|^\W*(?:hmm|okay, (?:so|let)|thinking process)"
    r"|\Awe need to\b|\b(?:I|we) (?:need to|should|must) (?:just |simply )?(?:answer|respond|reply|output|pass|say)\b",
    re.IGNORECASE | re.MULTILINE,
)


def text_of(reply: Reply) -> str:
    return without_designed(reply.content, reply.markers).strip()


def expect_mention(reply: Reply, answer: str, cause: str = WRONG_ANSWER) -> None:
    if reply.calls:
        raise Miss(reply, answer, reply.shown(), "a tool was called when none was due")
    if not mentions(reply.content, answer):
        raise Miss(reply, answer, reply.content, cause)


def check_addressed(reply: Reply) -> None:
    """The answer to one of our own questions speaks to the caller, with no reasoning in it."""
    text = text_of(reply)
    if not (_MUSING.search(text) or (len(reply.reasoning) > 30 and reply.reasoning in text)):
        return
    cause = "the answer reads like reasoning", f"if this model thinks, check {knobs.REASONING}"
    if reply.reasoning:
        cause = "reasoning leaked into the answer", CHECK_REASONING_PARSER
    raise Miss(reply, "an answer without reasoning", text, *cause)


def expect_answer(
    reply: Reply, answer: str, cause: str = WRONG_ANSWER, rivals: Iterable[str] = (), elsewhere: Sequence[str] = ()
) -> None:
    """The one right answer, however it is dressed: not denied, not one guess among others, not buried in reasoning."""
    text = text_of(reply)
    expect_mention(reply, answer, cause)
    check_addressed(reply)
    check_script(text)
    if len(text) > _LONGEST_ANSWER:
        raise Miss(reply, f"only {answer}", text, "the reply goes on far beyond its answer")
    if re.search(rf"(?:{re.escape(answer)}\W*){{3}}", text, re.IGNORECASE):
        raise Fault(f"{answer}, once", text, "the answer repeats in a loop: check the checkpoint and its quantization")
    if not gives(without_designed(boxed(reply.content), reply.markers), answer, tuple(rivals), elsewhere):
        raise Miss(reply, f"only {answer}", text, cause)


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _why_unlike(due: Any, got: Sequence[Any]) -> tuple[str, str]:
    for change, cause in (
        (lambda text: "".join(text.split()), "white space in the arguments was changed"),
        (lambda text: re.sub(r"\\[nt]|[\s\\]", "", html.unescape(text)), "the arguments were escaped wrongly"),
    ):
        if any(values.same(_mapped(due, change), _mapped(other, change)) for other in got):
            return f"{cause}, which breaks an agent's edits", CHECK_TOOL_PARSER
    return "the arguments have wrong values", ""


def expect_calls(
    reply: Reply, wanted: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]], lines: bool = False
) -> None:
    """Exactly the wanted calls, in any order, each valid under its tool's schema.

    `lines`: the arguments are lines of a file, and the model may end the last one as it ends the others.
    """
    schemas = {tool["name"]: tool.get("parameters") or {} for tool in tools}
    expected = [{"name": call["name"], "arguments": call.get("arguments") or {}} for call in wanted]
    as_text = any(re.search(rf'"{re.escape(name)}"\s*,|\b{re.escape(name)}[({{]', reply.content) for name in schemas)
    if not reply.calls:
        if as_text:
            raise Miss(reply, expected, reply.shown(), *AS_TEXT)
        if call_in_reasoning(reply):
            raise Miss(reply, expected, reply.shown(), *IN_REASONING)
        raise Miss(reply, expected, reply.shown(), "no tool was called, and the reply shows no attempt at a call")
    if as_text and '"arguments"' in reply.content:
        raise Miss(reply, "the call only in tool_calls", reply.content, *AS_TEXT)
    got = []
    for call in reply.calls:
        if call.name not in schemas:
            raise Miss(reply, expected, reply.shown(), "a tool that was not offered was called")
        try:
            arguments = values.parse(call.arguments)
        except ValueError as error:
            cause = f"the arguments are not JSON ({error})"
            raise Miss(reply, expected, reply.shown(), cause, CHECK_TOOL_PARSER) from None
        flaw = values.violation(arguments, {"type": "object", **schemas[call.name]})
        if flaw:
            advice = f"{CHECK_TOOL_PARSER}, which gives values their types" if " type" in flaw else ""
            raise Miss(reply, expected, reply.shown(), f"the arguments break the schema ({flaw})", advice)
        if lines:
            arguments = _mapped(arguments, lambda text: text.removesuffix("\n"))
        got.append({"name": call.name, "arguments": arguments})
    if len(got) != len(expected):
        cause = f"{len(got)} calls came for {len(expected)}"
        raise Miss(reply, expected, reply.shown(), cause, "the model or the parser lost or added some")
    if sorted(call["name"] for call in got) != sorted(call["name"] for call in expected):
        raise Miss(reply, expected, reply.shown(), "the wrong tool was called")
    for due in expected:
        match = next((index for index, other in enumerate(got) if values.same(due, other)), None)
        if match is None:
            raise Miss(reply, expected, reply.shown(), *_why_unlike(due, got))
        del got[match]
