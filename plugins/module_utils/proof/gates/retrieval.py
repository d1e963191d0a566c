"""A code hidden in a long prompt comes back exactly, from every depth."""

from __future__ import annotations

import random
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...sglang import knobs
from ...sglang.testimony import ASK_FOR_TIERS
from ..client import exam
from ..client.fault import Fault
from ..client.gate import REQUESTS, SEED, Gate
from ..client.judge import expect_answer
from ..client.options import Option
from ..client.reply import Miss
from ..client.session import Case, Session, user
from .haystack import MOST_DECOYS, Ruler, confirm_size, hide, longest_prompt, room_within

_LENGTHS = (2000, 16000, 108000)
_LOST = "the needle was not retrieved"
_ONLY_WHEN_LONG = (
    f". Every shorter prompt was right: check the KV cache type and RoPE scaling, or lower {knobs.CONTEXT}"
)
_MOST_IDS = 1_500_000  # more would not fit in a reply


def _lengths(session: Session, room: int | None) -> list[int]:
    """The built-in lengths reach as far as callers may go. A length that the user asked for never shrinks."""
    if session.options["lengths"]:
        return sorted(session.options["lengths"])
    top = room or _LENGTHS[-1]
    held = session.server.says.longest_input()
    fits = room_within(held, session.max_tokens) if held else top
    if fits < 0.99 * top:
        # The router offers callers no more than the pool holds. A pool far below a declared context still fails.
        top = max(fits, min(top, _LENGTHS[-1])) if session.target.context_length else fits
        session.remarks.append(f"The KV pool holds {held} tokens, which is less than the context.")
    return [*([length for length in _LENGTHS if length < 0.8 * top] or [top // 2]), top]


def _seek(session: Session, ruler: Ruler, seed: int, length: int, depth: float, case: Case) -> None:
    options, room = session.options, longest_prompt(session, session.max_tokens)
    case.metrics.update(depth=depth, length=length)
    if room and length > room:
        cause = "this length does not fit the context: lower lengths or max_tokens, or raise the context"
        raise Fault(f"room for {length} tokens", f"room for {room}", cause)
    needle = hide(random.Random(f"{seed}/{length}/{depth}"), ruler.sentences(length), depth, options["decoys"])
    case.expected = needle.code
    # SGLang's usage has cached tokens only with enable-cache-report. Other servers may refuse a field of SGLang's.
    ask = ASK_FOR_TIERS if session.server.is_sglang else {}
    stream = options["depths"].index(depth) % 2 == 1
    reply = session.chat(user(needle.prompt), stream, with_ids=length < _MOST_IDS, **ask)
    case.metrics["tokens"] = reply.prompt_tokens or 0
    confirm_size(reply.prompt_tokens, length)
    if reply.cached_tokens > ruler.overhead + 0.1 * length:
        cause = "a prompt that was never sent before was answered from a cache"
        raise Fault("no cached tokens", reply.cached_tokens, cause)
    expect_answer(reply, needle.code, _LOST, elsewhere=needle.decoys)


def run(session: Session) -> None:
    seed, ruler = session.seed(), Ruler.measure(session)
    questions = []
    for length in _lengths(session, longest_prompt(session, session.max_tokens)):
        for depth in session.options["depths"]:
            ask = partial(_seek, session, ruler, seed, length, depth)
            groups = [f"of {length} tokens", f"at a depth of {depth:.0%}"]
            questions.append(exam.Question(f"{length}-at-{depth * 100:g}", "", ask, groups=groups, guessable=False))
    cases = exam.examine(session, questions)
    found = [case.metrics["tokens"] for case in cases if case.fault is None]
    if found:
        session.metrics["longest_tokens"] = max(found)
    for case in cases:
        shorter = [other.fault for other in cases if other.metrics["length"] < case.metrics["length"]]
        if isinstance(case.fault, Miss) and not case.is_limit and shorter and not any(shorter):
            case.fault.cause += _ONLY_WHEN_LONG


def _check(options: Mapping[str, Any]) -> None:
    for name in ("lengths", "depths"):
        given = options[name] or []
        if len(set(given)) < len(given):
            raise HearthError(f"Gate retrieval: {name} holds a value twice. Remove one.")


GATE = Gate(
    "retrieval",
    run,
    {
        **REQUESTS,
        "lengths": Option(
            "list",
            "Prompt sizes in tokens. Without it the whole context, and 2000, 16000 and 108000 where they are less.",
            elements="int",
            least=128,
            most=10_000_000,
            filled=True,
        ),
        "depths": Option(
            "list",
            "Where the needle lies, from 0 (the start) to 1 (the end).",
            [0.05, 0.5, 0.95],
            elements="float",
            least=0,
            most=1,
            filled=True,
        ),
        "decoys": Option("int", "Other codes in the text, which must not be given.", 2, least=0, most=MOST_DECOYS),
        "seed": SEED,
        **exam.OPTIONS,
    },
    timeout=1800,
    cost="3 prompts of each length, side by side. The longest fill the context, and take most of the time.",
    stages=("direct",),
    check=_check,
)
