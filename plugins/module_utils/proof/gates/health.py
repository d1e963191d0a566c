"""The right model is there, answers rightly alone and under load, and stays up."""

from __future__ import annotations

import posixpath
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...sglang import knobs
from ...sglang.routes import HEALTH
from ...sglang.testimony import PROMPT_COUNTER
from ..client import exam
from ..client.fault import Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, REQUESTS, Gate, own_cases
from ..client.judge import expect_answer, expect_mention
from ..client.options import Option
from ..client.reply import Miss, status_fault
from ..client.session import Case, Session, user
from . import codes, conversation, pooling

QUESTION, ANSWER = "What is the capital of France? Answer with one word.", "Paris"
RIVALS = ("London", "Berlin", "Rome", "Madrid", "Lyon", "Marseille")
_DEFAULT_CONCURRENCY, _MOST_UNDECLARED, _MOST_CONCURRENCY = 4, 32, 512
_LATECOMERS = 8  # requests that join a batch which is under way
_ASKED_AGAIN_ALONE = 3
_BUSY_SECONDS = 15  # SGLang says 503 at once when it is not ready, and after 20 s when it is in a long prefill
_COUNTERS = (PROMPT_COUNTER, "vllm:prompt_tokens_total")


def check_identity(session: Session) -> None:
    target = session.target
    with session.case("identity", target.model) as case:
        case.got = names = list(session.server.models())
        if target.model not in names:
            raise Fault(target.model, names, f"another model is served here: check the port and {knobs.SERVED_NAME}")
        if target.model_path and not target.routed:
            path = session.server.says.weights_folder() or session.server.card.get("root")
            if posixpath.normpath(str(path)) != posixpath.normpath(target.model_path):
                raise Fault(target.model_path, path, "the name is right but the weights are not: a stale engine?")
            if target.kind == "chat" and session.server.says.denies_generating():
                raise Fault("a model that generates", path, "it generates nothing: set `kind` to embedding or rerank")


def check_known_answer(session: Session, name: str, stream: bool = False) -> None:
    with session.case(name, ANSWER):
        reply = session.chat(user(QUESTION), stream)
        expect_answer(reply, ANSWER, rivals=RIVALS)
        if not stream and reply.prompt_tokens is None:
            raise Fault("token counts", "no usage", "the reply has no usage, by which clients track their context")


def _check_ready(session: Session) -> None:
    with session.case("ready", "status 200") as case, session.transport.open(HEALTH) as response:
        case.got = f"status {response.status}"
        if response.status >= 500 and time.monotonic() - case.started < _BUSY_SECONDS:
            raise status_fault(HEALTH, response.status, response.body())
        if response.status != 200:  # It has no /health, or is busy. The answers that follow decide.
            session.cases.remove(case)


def _check_context(session: Session) -> None:
    declared, reported = session.target.context_length, session.server.reported_context
    if reported:
        session.metrics["context_length"] = reported
    if declared:
        with session.case("context-length", declared) as case:
            case.got = reported
            if reported is None and session.server.card:
                raise session.lacks("stated context length", session.server.card)
            cut_by_pool = session.target.routed and reported is not None and reported < declared  # the router says so
            if reported != declared and not cut_by_pool:
                raise Fault(declared, reported, f"the context length is not the declared one: check {knobs.CONTEXT}")


def _width(session: Session) -> int:
    declared = session.options["concurrency"] or session.target.concurrency
    if declared:
        return min(declared, _MOST_CONCURRENCY)
    return min(session.server.says.most_running() or _DEFAULT_CONCURRENCY, _MOST_UNDECLARED)


def _burst(session: Session, case: Case, width: int, count: int) -> None:
    """Each request carries its own code, so an answer that belongs to a neighbour shows."""
    numbers = [str(number) for number in random.sample(range(100000, 1000000), count)]

    def mistake(index: int, with_ids: bool = False) -> Miss | None:
        asked = user(
            f"The winning number is {numbers[index]}. What is the winning number? Answer with the number only."
        )
        try:
            codes.ask(session, asked, numbers[index], neighbours=numbers, stream=index % 2 == 1, with_ids=with_ids)
        except Miss as miss:
            return miss
        return None

    with ThreadPoolExecutor(width) as pool:
        wrong = [(index, miss) for index, miss in enumerate(pool.map(mistake, range(count))) if miss]
    alone = None
    for index, miss in wrong[:_ASKED_AGAIN_ALONE]:
        alone = mistake(index, with_ids=True)
        if not alone:
            raise Fault(miss.expected, miss.got, "wrong answer under load, and a right one alone: check batching")
    if alone:
        raise alone
    case.metrics["requests"] = case.metrics.get("requests", 0) + count
    case.got = f"{case.metrics['requests']} right answers"


def _life_signs(session: Session) -> tuple[dict[str, Any], float | None]:
    """Values that change only with a restart, and a counter that falls only then."""
    marks, samples = session.server.says.marks_of_this_start(), session.server.samples()
    marks.update({name: value for name, _labels, value in samples if name == "process_start_time_seconds"})
    counts = [value for name, _labels, value in samples if name in _COUNTERS]
    return marks, sum(counts) if counts else None


def run(session: Session) -> None:
    options = session.options
    marks, count = _life_signs(session)
    if not session.target.routed:
        _check_ready(session)
    check_identity(session)
    _check_context(session)
    if session.target.kind == "chat":
        check_known_answer(session, "known-answer")
        check_known_answer(session, "known-answer-streamed", stream=True)
    else:
        pooling.check_ranking(session, session.target.kind, pooling.RANKINGS[0], "known-answer")
    for own in options["cases"]:
        with session.case(own["name"], own["answer"]):
            expect_mention(session.chat(user(own["prompt"])), own["answer"])
    session.metrics["concurrency"] = width = _width(session)
    send = _burst if session.target.kind == "chat" else pooling.burst
    burst = partial(send, session, width=width, count=width + min(width, _LATECOMERS))
    exam.examine(session, [exam.Question("burst", f"right answers, {width} at a time", burst)])
    if session.target.kind == "chat":
        conversation.run(session, conversation.USUAL if options["select"] is None else options["select"])
    if options["soak_seconds"]:
        with session.case("soak", f"right answers for {options['soak_seconds']:g} s") as case:
            while time.monotonic() < case.started + options["soak_seconds"]:
                burst(case)
    if marks or count is not None:
        with session.case("no-restart", "the same process throughout") as case:
            marks_now, count_now = _life_signs(session)
            changes = [marks[key] != marks_now[key] for key in marks if key in marks_now]
            if count is not None and count_now is not None:
                changes.append(count_now < count)
            if any(changes) or not changes:
                raise Fault([marks, count], [marks_now, count_now], "the engine restarted or died: read its journal")
            case.got = case.expected


def _check(options: Any) -> None:
    if options["soak_seconds"] >= options["timeout"]:
        raise HearthError("Gate health: soak_seconds does not fit in timeout. Raise timeout above it.")


GATE = Gate(
    "health",
    run,
    {
        **REQUESTS,
        "concurrency": Option(
            "int",
            "Requests at a time in the burst. Without it, the declared concurrency, or else the engine's, up to 32.",
            least=1,
        ),
        "select": Option(
            "list",
            "The cases on ordinary chat requests to run. Without it, all but developer-role. The others always run.",
            elements="str",
            choices=conversation.NAMES,
        ),
        **exam.OPTIONS,
        "soak_seconds": Option("float", "Keep the burst going for this long.", 0.0, least=0),
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            answer=Option("str", "Words that the answer must hold, in any letter case.", required=True),
        ),
    },
    timeout=300,
    cost="Up to 40 short requests in the burst, 16 others, and one reply of 1,024 tokens.",
    check=_check,
)
