"""Judges the server by token ids: the model was shown what the caller sent, and the caller got what the model wrote.

A reply ends in one of three ways. The ids prove a fault, or they clear the server, or they decide nothing, as with
markup that is unknown here.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...sglang import knobs
from .fault import Fault
from .markup import LEAKED_REASONING, THINK, THINKING_ENDS, THINKING_IS_OPEN, TOOL, between_tags
from .reply import Reply
from .server import Server

_WORD = re.compile(r"[^\W_]+")
_PIECE = re.compile(r"\w+|[^\w\s\ufffd]")
_SWITCH = re.compile(r"(?<!\S)/\w+")  # such as /no_think, which a template takes out
_LABEL_WORDS = 3  # between two tags, so few words may be a label, such as a channel's name
_SWALLOWED = (
    f"the model answered without thinking, and {knobs.REASONING} took all of it for reasoning: "
    "choose one that waits for the opening tag, or a chat template whose prompt opens the thinking"
)


def observe(server: Server, body: Mapping[str, Any], reply: Reply) -> Fault | None:
    """Put the texts of a chat reply's ids into it, and return the fault that they prove."""
    if not (reply.prompt_ids and reply.output_ids):
        return None
    texts = server.says.decode(body["model"], [reply.prompt_ids, reply.output_ids])
    if not texts:
        return None
    reply.prompt, reply.written = texts
    try:
        findings = [_check_shown(body, reply.prompt), _check_unchanged(reply)]
        _check_parsed(body, reply)
        reply.server_is_cleared = _is_complete(body, reply) and all(findings)
    except Fault as fault:
        return fault
    return None


def _first_missing(pieces: Iterable[str], text: str) -> str | None:
    """The first of the pieces that the text does not have in their order."""
    place = 0
    for piece in pieces:
        place = text.find(piece, place)
        if place < 0:
            return piece
        place += len(piece)
    return None


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _sent(body: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What every template must show. Templates differ in what they keep of earlier calls and reasoning."""
    for message in body["messages"]:
        content = message.get("content") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            text = part.get("text") or ""
            if message["role"] != "assistant":
                yield f"a {message['role']} message", text
            elif not message.get("tool_calls"):
                yield "an assistant message", THINKING_ENDS.split(text)[-1]
    choice = body.get("tool_choice")
    if isinstance(choice, Mapping):
        yield "the tools", choice["function"]["name"]
    elif choice != "none":
        for tool in body.get("tools") or ():
            yield "the tools", tool["function"]["name"]


def _check_shown(body: Mapping[str, Any], prompt: str) -> bool:
    """Lost words are a fault. Returns whether all else is there too, as it was or quoted as JSON."""
    is_exact = True
    for what, text in _sent(body):
        forms = (text, _SWITCH.sub("", text), json.dumps(text, ensure_ascii=False)[1:-1])
        if any(form.strip() in prompt for form in forms):
            continue
        is_exact = False
        words = _WORD.findall(unicodedata.normalize("NFKC", _SWITCH.sub("", text)))
        if _first_missing(words, unicodedata.normalize("NFKC", prompt)):
            cause = f"the model was not shown all of {what}: it is silently truncated, or the chat template drops it"
            raise Fault(text, prompt, cause)
    return is_exact


def _check_unchanged(reply: Reply) -> bool:
    """Other words or signs are a fault. Returns whether the white space is the same too."""
    written, is_exact = reply.written, True
    tagless = "".join(between_tags(written, reply.markers))
    for place, text in (("reasoning", reply.reasoning), ("answer", reply.content)):
        if text.strip() in written or text.strip() in tagless:
            continue
        is_exact = False
        pieces = _PIECE.findall(text)
        if _first_missing(pieces, written) and _first_missing(pieces, tagless):
            raise Fault(written, text, f"the {place} is not what the model wrote: it was changed on its way")
    return is_exact or bool(TOOL.search(written))  # a parser passes a malformed call on in pieces


def _check_parsed(body: Mapping[str, Any], reply: Reply) -> None:
    written = reply.written
    is_named = isinstance(body.get("tool_choice"), Mapping)  # then the model may write only the arguments
    if not is_named and any(call.name not in written for call in reply.calls):
        raise Fault(written, reply.shown(), f"a call came that the model did not write: check {knobs.TOOL_CALLS}")
    thought, *answer = THINKING_ENDS.split(written)
    thought = _squeezed("".join(between_tags(thought, reply.markers)))
    if answer and thought and not reply.reasoning and thought in _squeezed(reply.content):
        raise Fault(answer[-1], reply.content, LEAKED_REASONING)


def _is_complete(body: Mapping[str, Any], reply: Reply) -> bool:
    """Whether all that the model wrote is known to have come. Calls are compared only when they are wrong."""
    if reply.finish == "length":  # a parser may hold the last tokens back
        return len(reply.output_ids) >= body["max_tokens"]
    if reply.calls or TOOL.search(reply.written):
        return True
    stretches = between_tags(reply.written, reply.markers)
    has_two_texts = reply.reasoning and reply.content.strip() not in ("", reply.reasoning.strip())
    if body.get("stop") or (has_two_texts and len(stretches) < 2):
        return False
    delivered = _squeezed(reply.reasoning + reply.content)
    for stretch in stretches[:-1]:
        if _squeezed("".join(stretch.split()[_LABEL_WORDS:])) not in delivered:
            raise _lost(reply)
    if stretches and _squeezed(stretches[-1]) not in delivered:
        raise _lost(reply)
    if reply.reasoning and not reply.content.strip():
        _check_ended_thinking(reply)
    return True


def _lost(reply: Reply) -> Fault:
    return Fault(reply.written, reply.shown(), "some of what the model wrote was lost on its way")


def _check_ended_thinking(reply: Reply) -> None:
    """A reply may be all reasoning only if the model thought, and wrote nothing afterwards."""
    if not (THINK.search(reply.written) or THINKING_IS_OPEN.search(reply.prompt[-40:])):
        raise Fault("an answer", reply.reasoning, _SWALLOWED)
    answers = THINKING_ENDS.split(reply.written)[1:]
    if answers and between_tags(answers[-1], reply.markers):
        raise Fault(answers[-1], reply.reasoning, f"the model's answer came as reasoning: check {knobs.REASONING}")
