"""A code hidden in a long prompt comes back exactly, from every depth."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

from ...base.errors import HearthError
from ...sglang.testimony import ASK_FOR_TIERS
from ..client.fault import Fault
from ..client.gate import REQUESTS, SEED, Gate
from ..client.judge import expect_answer
from ..client.options import Option
from ..client.session import Session, user
from .haystack import MOST_DECOYS, Ruler, confirm_size, hide, longest_prompt

_LENGTHS = (2000, 16000, 108000)
_LOST = "the needle was not retrieved"
_ONLY_WHEN_LONG = ", although it was from every shorter prompt: check the KV cache type and RoPE scaling"


def _lengths(session: Session, room: int | None) -> list[int]:
    """The built-in lengths shrink to the context. A length that the user asked for never does."""
    if session.options["lengths"]:
        return sorted(session.options["lengths"])
    top = min(room or _LENGTHS[-1], _LENGTHS[-1])
    return [*([length for length in _LENGTHS if length < 0.8 * top] or [top // 2]), top]


def _name(length: int, depth: float) -> str:
    return f"{length}-at-{depth * 100:g}"


def run(session: Session) -> None:
    options, seed = session.options, session.seed()
    ruler, room = Ruler.measure(session), longest_prompt(session, session.max_tokens)
    # SGLang's usage has cached tokens only with enable-cache-report. Other servers may refuse a field of SGLang's.
    ask = ASK_FOR_TIERS if session.server.is_sglang else {}
    for length in _lengths(session, room):
        sound_so_far = session.cases and all(case.fault is None for case in session.cases)
        cause_of_loss = _LOST + (_ONLY_WHEN_LONG if sound_so_far else "")
        for index, depth in enumerate(options["depths"]):
            needle = hide(random.Random(f"{seed}/{length}/{depth}"), ruler.sentences(length), depth, options["decoys"])
            with session.case(_name(length, depth), needle.code) as case:
                case.metrics.update(depth=depth, length=length)
                if room and length > room:
                    cause = "this length does not fit the context: lower lengths or max_tokens, or raise the context"
                    raise Fault(f"room for {length} tokens", f"room for {room}", cause)
                reply = session.chat(user(needle.prompt), stream=index % 2 == 1, **ask)
                case.metrics["tokens"] = tokens = reply.prompt_tokens or 0
                confirm_size(reply.prompt_tokens, length)
                if reply.cached_tokens > ruler.overhead + 0.1 * length:
                    cause = "a prompt that was never sent before was answered from a cache"
                    raise Fault("no cached tokens", reply.cached_tokens, cause)
                expect_answer(reply, needle.code, cause_of_loss, elsewhere=needle.decoys)
                session.metrics["longest_tokens"] = max(tokens, session.metrics.get("longest_tokens", 0))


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
            "Prompt sizes in tokens. Without it 2000, 16000 and 108000, or as much as the context holds.",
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
    },
    timeout=1800,
    stages=("direct",),
    check=_check,
)
