"""The health gate's cases on what ordinary callers send: prose, default sampling, stop strings and message shapes."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...sglang import knobs
from ..client import exam
from ..client.fault import BadStatus, Fault, NotApplicable
from ..client.hygiene import check_not_degenerate
from ..client.judge import expect_mention, text_of
from ..client.prose import check_words, expect_prose
from ..client.reply import Miss, read_chat
from ..client.session import CHAT, SAMPLED, Session, user
from ..client.stream import ChatStream
from . import codes
from .haystack import hide

Steps = dict[str, Callable[[], None]]

_PARAGRAPH = "Explain in one short paragraph how bread is made."
_SUBJECT = ("bread", "flour", "water", "yeast", "dough", "bak", "oven", "knead", "mix", "ingredient", "wheat", "grain")
# The stop string is several tokens long, so a stream has to hold its first part back.
_KEPT, _STOP, _DROPPED = "one two three four", "five six", "seven eight"
_ACCENTED = "The caf\u00e9 in Z\u00fcrich serves cr\u00e8me br\u00fbl\u00e9e."
_ESSAY = "Write a long essay, of at least 2000 words, on how bread is made."
_LONG_REPLY, _LEAST_LONG_REPLY = 1024, 512
_PREFIX_SENTENCES = 120
_QUESTION = "What is the winning number?"


def _prose(session: Session, stream: bool, pinned: bool = True) -> None:
    reply = session.chat(user(_PARAGRAPH), stream, may_be_cut=True, pinned=pinned)
    if reply.finish == "length" and reply.reasoning and len(reply.content.split()) < 20:
        raise NotApplicable("the model's reasoning left no room for a paragraph within max_tokens")
    expect_prose(text_of(reply), _SUBJECT, sampled=session.samples or not pinned)


def _repeat(text: str) -> list[dict[str, Any]]:
    return user(f"Repeat this line exactly, and write nothing else:\n{text}")


def _accents(session: Session, stream: bool) -> None:
    """A letter of several bytes may be split between tokens. A model may leave an accent off, but not the letter."""
    text = text_of(session.chat(_repeat(_ACCENTED), stream, may_be_cut=True))
    if re.search(r"\\u00[0-9a-f]{2}|\\x[0-9a-f]{2}|&#?\w+;", text, re.IGNORECASE):
        raise Fault(_ACCENTED, text, "letters of several bytes arrive as escapes")
    words = [word for word in re.findall(r"\w+", _ACCENTED) if not word.isascii()]
    for word in words:
        if re.search(rf"\b{re.sub(r'[^a-zA-Z]', '[? ]*', word)}(?!\w)", text):
            raise Fault(word, text, "letters of several bytes are lost: check the tokenizer")
    if not any(word in text for word in words):
        raise NotApplicable("the model did not repeat the line")


def _stop(session: Session, stream: bool) -> None:
    """SGLang and vLLM also stop inside the reasoning, where a model may quote the line. No answer follows then."""
    body = session.chat_body(
        _repeat(f"{_KEPT} {_STOP} {_DROPPED}"), stream, stop=["STOP HERE", _STOP] if stream else _STOP
    )
    reply = session.exchange(CHAT, body, read_chat, ChatStream)
    check_not_degenerate(reply)
    text, expected = text_of(reply) or reply.reasoning, f"text that ends with '{_KEPT}'"
    if _STOP in text:
        cause = "the stop string is ignored" if _DROPPED in text else "the stop string is left in the reply"
        raise Fault(expected, text, cause)
    words = " ".join(re.findall(r"\w+", text.lower()))
    if re.search(rf"{_KEPT} {_STOP[0]}\w*( \w{{1,2}})?\Z", words):
        raise Fault(expected, text, "the start of the stop string is left in the reply")
    if words.endswith(_KEPT):
        if reply.finish != "stop":
            raise Fault("finish_reason stop", reply.finish, "a reply that met its stop string is not reported so")
    elif _KEPT.startswith(words) or words.endswith(f"{_KEPT} {_DROPPED}"):
        raise Fault(expected, reply.shown(), "the reply does not end where the stop string begins")
    else:
        raise NotApplicable("the model did not write the stop string")


def _parts(*texts: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text} for text in texts]


def _told(number: str) -> str:
    return f"The winning number is {number}. "


def _earlier(content: Any) -> list[dict[str, Any]]:
    return [*user("Draw a number."), {"role": "assistant", "content": content}, *user(_QUESTION)]


# Each holds a number of its own in the place that a server might drop.
_SHAPES: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "a system message": ("582046", [{"role": "system", "content": _told("582046")}, *user(_QUESTION)]),
    "a system message in parts": ("730915", [{"role": "system", "content": _parts(_told("730915"))}, *user(_QUESTION)]),
    "a user message in parts": ("264871", user(_parts("Read this. ", _told("264871"), _QUESTION))),
    "an assistant message in parts": ("915302", _earlier(_parts(_told("915302")))),
}


def _shape(session: Session, number: str, messages: list[dict[str, Any]]) -> None:
    try:
        codes.ask(session, messages, number, partial(expect_mention, cause="the model did not use this message"))
    except BadStatus as fault:
        if messages[0]["role"] == "system" and re.search(r"(?i)system (?:role|messages?).{0,12}not supp", fault.body):
            raise NotApplicable("the chat template has no system role") from None
        raise


def _long_reply(session: Session) -> None:
    """It is sampled, since a sound model may repeat itself when it always takes the likeliest token."""
    sampling: dict[str, Any] = {} if session.samples else SAMPLED
    limit = min(_LONG_REPLY, session.max_tokens)
    if limit < _LEAST_LONG_REPLY:
        raise NotApplicable(f"max_tokens or the context leaves no room for {_LEAST_LONG_REPLY} tokens")
    try:
        reply = session.chat(user(_ESSAY), may_be_cut=True, max_tokens=limit, **sampling)
    except Miss as miss:
        raise Fault(miss.expected, miss.got, miss.what) from None
    check_words(reply.content)
    if (reply.output_tokens or 0) < _LEAST_LONG_REPLY:
        raise NotApplicable(f"the model wrote fewer than {_LEAST_LONG_REPLY} tokens")


def _cached_prefix(session: Session) -> None:
    """Each turn of a chat or an agent resumes from a prefix that the engine has seen."""
    sentences = min(_PREFIX_SENTENCES, (session.server.context or 8192) // 30)
    needle = hide(random.Random(0), sentences, 0.5)
    codes.ask(session, user(needle.prompt), needle.code)
    try:
        codes.ask(session, user(f"{needle.prompt} Thank you."), needle.code)
    except Miss as miss:
        cause = f"right in a new prompt, and wrong behind the same prefix: try {knobs.NO_PREFIX_CACHE}"
        raise Fault(miss.expected, miss.got, cause) from None


def _once(step: Callable[[Session], None], session: Session) -> Steps:
    return {"": partial(step, session)}


def _both_ways(step: Callable[..., None], session: Session, **more: Any) -> Steps:
    return {"plain": partial(step, session, False, **more), "streamed": partial(step, session, True, **more)}


def _shapes(session: Session) -> Steps:
    return {name: partial(_shape, session, *shape) for name, shape in _SHAPES.items()}


def _developer(session: Session) -> Steps:
    messages = [{"role": "developer", "content": _told("648213")}, *user(_QUESTION)]
    return {"a developer message": partial(_shape, session, "648213", messages)}


_CASES: dict[str, tuple[str, Callable[[Session], Steps]]] = {
    "prose": ("a paragraph of English", partial(_both_ways, _prose)),
    "default-sampling": ("a paragraph of English", partial(_both_ways, _prose, pinned=False)),
    "accents": (_ACCENTED, partial(_both_ways, _accents)),
    "stop-string": (_KEPT, partial(_both_ways, _stop)),
    "message-shapes": ("the number that each message holds", _shapes),
    "long-reply": ("a long text with no loop", partial(_once, _long_reply)),
    "cached-prefix": ("the same code twice", partial(_once, _cached_prefix)),
    "developer-role": ("the number that the message holds", _developer),
}
NAMES = tuple(_CASES)
_OF_THE_ENGINE = ("long-reply", "cached-prefix")  # the router has no part in them
USUAL = NAMES[:-1]  # many sound chat templates have no developer role, and only some agents send it


def run(session: Session, names: Sequence[str]) -> None:
    own = {case["name"] for case in session.options["cases"]}
    questions = []
    for name in names:
        if name in own or (session.target.routed and name in _OF_THE_ENGINE):
            continue
        expected, steps = _CASES[name]
        questions.append(exam.Question(name, expected, partial(session.side_by_side, steps=steps(session))))
    exam.examine(session, questions)
