"""The routes that take plain text, with no chat template: completions, scores and the tokenizer."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from ...sglang.routes import COMPLETIONS, SCORE
from ...sglang.testimony import ASK_FOR_COMPLETION_IDS, COMPLETION_IDS, scoring
from ..client import exam
from ..client.fault import BadStatus, Fault, NotApplicable
from ..client.gate import OPTIONAL, REQUESTS, Gate, select
from ..client.hygiene import check_not_degenerate
from ..client.judge import expect_mention
from ..client.reply import Reply, malformed, note_usage, read_object, take
from ..client.session import Case, Session, user
from ..client.stream import broken
from ..client.values import is_type
from ..client.witness import observe
from . import agent_apis
from .health import ANSWER

_OPENING, _LAST_WORD = "The capital of France", " is"
_UNLIKELY = "water"
_SAMPLE = "Zo\u00eb paid 12.50 in \u6771\u4eac."


def _add(reply: Reply, body: dict[str, Any]) -> None:
    """Take a whole completion, or a chunk of one."""
    reply.model = take(body, "model", "string") or reply.model
    note_usage(reply, body)
    for choice in take(body, "choices", "array", required=True):
        reply.content += take(choice, "text", "string", required=True)
        reply.finish = take(choice, "finish_reason", "string") or reply.finish
        prompt_ids, output_ids = (take(choice, key, "array") or [] for key in COMPLETION_IDS)
        reply.prompt_ids = prompt_ids or reply.prompt_ids
        reply.output_ids += output_ids


class _Stream:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._done = False

    def add(self, data: str) -> bool:
        self._done = data.strip() == "[DONE]"
        if not self._done:
            _add(self._reply, read_object(data))
            self._reply.arrivals.append(time.monotonic())
        return self._done

    def close(self) -> None:
        if not self._done:
            raise broken("[DONE]", "the end of the stream without it")


def _complete(session: Session, stream: bool, case: Case) -> None:
    prompt = _OPENING + _LAST_WORD
    body = {"model": session.target.model, "prompt": prompt, "temperature": 0, "max_tokens": 8, "stream": stream}
    asking = ASK_FOR_COMPLETION_IDS if session.server.is_sglang else {}
    reply = agent_apis.exchange(session, COMPLETIONS, {**body, **asking}, _add, _Stream)
    if reply.finish not in ("stop", "length"):
        raise Fault("finish_reason stop or length", reply.finish, "generation did not end well: read the journal")
    proven = observe(session.server, {**body, "messages": user(prompt)}, reply)
    if proven:
        raise proven
    check_not_degenerate(reply)
    expect_mention(reply, ANSWER)


def _check_tokenizer(session: Session, case: Case) -> None:
    says, model = session.server.says, session.target.model
    ids = says.encode(model, _SAMPLE)
    texts = says.decode(model, [ids]) if ids else []
    if not texts:
        raise NotApplicable("the server has no routes to its tokenizer")
    case.got = texts[0].strip()
    if case.got != _SAMPLE:
        raise Fault(_SAMPLE, case.got, "a text does not come back from its own tokens: check the tokenizer")


def _check_scores(session: Session, case: Case) -> None:
    says, model = session.server.says, session.target.model
    labels = []
    for word in (ANSWER, _UNLIKELY):
        labels += says.encode(model, f"{_OPENING}{_LAST_WORD} {word}")[-1:]
    if len(labels) < 2 or not says.may_score():
        raise NotApplicable("the server is not known to score safely")
    try:
        body = session.server.fetch(SCORE, {"model": model, **scoring(_OPENING, _LAST_WORD, labels)})
    except BadStatus as fault:
        if fault.refused:  # as it does with some kinds of speculation
            raise NotApplicable("the server refuses to score") from None
        raise
    case.got = rows = take(body, "scores", "array", required=True)
    scores = rows[0] if len(rows) == 1 and is_type(rows[0], "array") else []
    if len(scores) != 2 or not all(is_type(score, "number") for score in scores):
        raise malformed("a score for each of two labels", rows)
    if not scores[0] > scores[1]:
        raise Fault(case.expected, scores, "the scores do not follow the text")


_OF_THE_SERVER = {
    "tokenizer": (_check_tokenizer, _SAMPLE),
    "score": (_check_scores, f"a higher score for {ANSWER} than for {_UNLIKELY}"),
}


def run(session: Session) -> None:
    questions = []
    for name in session.options["select"]:
        if name in _OF_THE_SERVER:
            check, expected = _OF_THE_SERVER[name]
            questions.append(exam.Question(name, expected, partial(check, session)))
        else:
            questions.append(exam.Question(name, ANSWER, partial(_complete, session, name == "streamed")))
    exam.examine(session, questions)


GATE = Gate(
    "completions",
    run,
    {
        "stall_timeout": REQUESTS["stall_timeout"],
        "select": select(["plain", "streamed", *_OF_THE_SERVER]),
        **exam.OPTIONS,
        "optional": OPTIONAL,
    },
    timeout=300,
    stages=("direct",),
    cost="3 requests of a few tokens.",
)
