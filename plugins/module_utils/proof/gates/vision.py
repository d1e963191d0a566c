"""The model really sees images: their colours, shapes, counts, places, text and order."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...sglang.testimony import NO_IMAGES
from ..client import exam
from ..client.fault import BadStatus, Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, OPTIONAL, REQUESTS, Gate, own_cases, select
from ..client.judge import expect_answer, expect_mention
from ..client.options import Option
from ..client.reply import Miss, Reply
from ..client.session import Case, Session, user
from . import pictures
from .pictures import COLOURS, SHAPES, figures

_COLOURS = tuple(COLOURS)
_BLIND = "the image was misread"
_TEXT_ONLY = re.compile(
    r"not a multi-?modal model|does not support (?:images?|vision|multi-?modal)(?: inputs?)?[.\"]"
    r"|image input is not supported",
    re.IGNORECASE,
)
_ONE_WORD = "Answer with one word."


@dataclass(frozen=True)
class Sight:
    images: Sequence[dict[str, Any]]
    question: str
    answer: str
    rivals: Sequence[str] = ()
    cause: str = _BLIND
    elsewhere: Sequence[str] = ()

    def ask(self, session: Session, stream: bool = False) -> None:
        reply = _show(session, self.images, self.question, stream)
        try:
            expect_answer(reply, self.answer, self.cause, self.rivals, self.elsewhere)
        except Miss as miss:
            if miss.is_the_models:
                self._check_last_image_came(session, reply)
            raise

    def _check_last_image_came(self, session: Session, reply: Reply) -> None:
        fewer = session.chat(message(self.images[:-1], self.question), may_be_cut=True, with_ids=False, max_tokens=1)
        if (fewer.prompt_tokens or 0) >= (reply.prompt_tokens or 0):
            raise Fault("tokens for each image", reply.prompt_tokens, "the model was not shown the last image")


def _show(session: Session, images: Sequence[dict[str, Any]], question: str, stream: bool = False) -> Reply:
    if session.server.says.denies_images():
        raise session.lacks("image input", NO_IMAGES)
    try:
        return session.chat(message(images, question), stream)
    except BadStatus as fault:
        if _TEXT_ONLY.search(fault.body):
            raise session.lacks("image input", fault.got) from None
        raise


def message(media: Sequence[dict[str, Any]], question: str) -> list[dict[str, Any]]:
    return user([*media, {"type": "text", "text": question}])


# Each takes the number of the repeat, and has another answer each time, so that no constant guess passes.
# A model that sees nothing picks the first choice that it is offered, so that is never the first answer.
def colour(turn: int, copies: int = 1) -> Sight:
    answer = _COLOURS[turn % 4]
    return Sight([figures([("square", answer)])] * copies, f"What color is the square? {_ONE_WORD}", answer, _COLOURS)


def _shape(turn: int) -> Sight:
    answer = SHAPES[(turn + 1) % 3]
    question = f"Is this shape a circle, a square or a triangle? {_ONE_WORD}"
    return Sight([figures([(answer, "blue")], 140)], question, answer, SHAPES)


def _count(turn: int) -> Sight:
    count = 2 + turn % 3
    question = "How many circles are in the image? Answer with one digit."
    return Sight([figures([("circle", "red")] * count, 36)], question, str(count))


def _position(turn: int) -> Sight:
    pair = (_COLOURS[turn % 4], _COLOURS[(turn + 2) % 4])
    other_side = [("right", "left")[turn % 2]]
    question = f"What color is the circle on the {('left', 'right')[turn % 2]}? {_ONE_WORD}"
    return Sight(
        [figures([("circle", name) for name in pair])], question, pair[turn % 2], _COLOURS, elsewhere=other_side
    )


def _ocr(turn: int) -> Sight:
    digits = "".join(random.Random(turn).sample(pictures.DIGITS, 4))
    return Sight([pictures.number(digits)], "What number is written in the image? Answer with the number only.", digits)


def _two_images(turn: int) -> Sight:
    images = [figures([("circle", _COLOURS[turn % 4])] * count, 36) for count in (1, 4)]
    order = ("second", "first")
    return Sight(
        images[::-1] if turn % 2 else images,
        f"Which image has more circles, the first or the second? {_ONE_WORD}",
        order[turn % 2],
        order,
        "two images were misread, or their order was lost",
    )


_SIGHTS: dict[str, Callable[[int], Sight]] = {
    "colour": colour,
    "shape": _shape,
    "count": _count,
    "position": _position,
    "ocr": _ocr,
    "two-images": _two_images,
}
ONE_IMAGE = [name for name in _SIGHTS if name != "two-images"]


def _look(session: Session, name: str, turn: int, case: Case) -> None:
    sight = _SIGHTS[name](turn)
    case.expected = sight.answer
    sight.ask(session, stream=turn % 2 == 1)


def _look_at_own(session: Session, own: Mapping[str, Any], case: Case) -> None:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in own["images"]]
    expect_mention(_show(session, images, own["prompt"]), own["answer"], _BLIND)


def run(session: Session) -> None:
    if session.options["optional"] and session.server.says.denies_images():
        session.not_applicable["every case"] = "the model takes no images"
        return
    questions = []
    for turn in range(session.options["repeats"]):
        for name in session.options["select"]:
            # Token ids do not show what became of the pixels, so the model must pass each kind of case once.
            ask = partial(_look, session, name, turn)
            questions.append(exam.Question(f"{name}-{turn + 1}", "", ask, groups=[f"of {name}"]))
    for own in session.options["cases"]:
        questions.append(exam.Question(own["name"], own["answer"], partial(_look_at_own, session, own), True))
    exam.examine(session, questions)


GATE = Gate(
    "vision",
    run,
    {
        **REQUESTS,
        "select": select(_SIGHTS),
        **exam.OPTIONS,
        "optional": OPTIONAL,
        "repeats": Option("int", "How often each built-in case runs, with another picture each time.", 3, least=1),
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            images=Option("list", "The images, as data URLs.", required=True, elements="str", filled=True),
            answer=Option("str", "Words that the answer must hold, in any letter case.", required=True),
        ),
    },
    timeout=600,
    cost="18 short requests with small pictures, side by side.",
)
