"""The declared limits hold: what lies within them is served, what lies beyond is refused, and the server lives."""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from ...sglang import knobs
from ..client.fault import Fault
from ..client.gate import REQUESTS, Gate, select
from ..client.options import Option
from ..client.reply import status_fault
from ..client.session import CHAT, Case, Session, user
from ..client.stream import events
from . import pictures, vision
from .haystack import document, filler
from .health import QUESTION, check_known_answer

_REFUSALS = (400, 413, 415, 422)
_LEAST_TOKENS_PER_SENTENCE = 8  # one for each word


def _status_in(event: str) -> Any:
    """SGLang refuses a streamed request with status 200 and an error event."""
    try:
        return json.loads(event)["error"]["code"]
    except (ValueError, KeyError, TypeError):
        return 200


def _expect_refusal(session: Session, case: Case, messages: Any, knob: str, stream: bool = False) -> None:
    with session.transport.open(CHAT, session.chat_body(messages, stream, max_tokens=16)) as response:
        status, body = response.status, response.body()
    if status == 200 and stream:
        status = next((code for code in map(_status_in, events([body])) if code != 200), 200)
    case.got = f"status {status} {body.decode(errors='replace')}"
    if status == 200:
        raise Fault("a refusal", case.got, f"a request beyond the declared limit was accepted: check {knob}")
    if isinstance(status, int) and status >= 500:
        raise Fault("status 400", case.got, "the server failed instead of refusing, so clients will retry")
    if status not in _REFUSALS:
        raise status_fault(CHAT, response.status, body)


def _images_at_limit(session: Session, case: Case) -> None:
    sight = vision.colour(0, copies=session.options["max_images"])
    case.expected = sight.answer
    sight.ask(session)


def _too_many_images(session: Session, case: Case) -> None:
    sight = vision.colour(1, copies=session.options["max_images"] + 1)
    _expect_refusal(session, case, vision.message(sight.images, sight.question), knobs.MEDIA_LIMITS)


def _video(session: Session, case: Case) -> None:
    videos = [pictures.video()] * (session.options["max_videos"] + 1)
    _expect_refusal(session, case, vision.message(videos, "What happens in the video?"), knobs.MEDIA_LIMITS)


def _long_prompt(session: Session, case: Case, stream: bool = False) -> None:
    context = session.server.context
    if not context:
        if not session.server.card:
            session.server.models()  # raises why the server cannot be asked
        raise session.lacks("stated context length, and context_length is not given", "none")
    text = document(filler(random.Random(0), context // _LEAST_TOKENS_PER_SENTENCE + 8), QUESTION)
    _expect_refusal(session, case, user(text), knobs.TRUNCATION, stream)


_CASES: dict[str, Callable[[Session, Case], None]] = {
    "images-at-limit": _images_at_limit,
    "too-many-images": _too_many_images,
    "video": _video,
    "long-prompt": _long_prompt,
    "long-prompt-streamed": partial(_long_prompt, stream=True),
}


def run(session: Session) -> None:
    for name in session.options["select"]:
        if name != "images-at-limit" or session.options["max_images"]:
            with session.case(name, "a refusal") as case:
                _CASES[name](session, case)
    check_known_answer(session, "alive-afterwards")


GATE = Gate(
    "admission",
    run,
    {
        **REQUESTS,
        "select": select(_CASES),
        "max_images": Option("int", "Images that one request may carry.", 2, least=0, most=256),
        "max_videos": Option("int", "Videos that one request may carry.", 0, least=0, most=16),
    },
    cost="Up to 6 requests, most of which must be refused.",
    timeout=300,
    stages=("direct",),
)
