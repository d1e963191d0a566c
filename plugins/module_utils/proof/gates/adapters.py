"""Each LoRA adapter is there, and it is not the base model that answers for it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from ...base.errors import HearthError
from ..client.fault import Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, REQUESTS, Gate, own_cases
from ..client.hygiene import check_not_degenerate
from ..client.judge import expect_mention
from ..client.options import Option
from ..client.reply import read_chat
from ..client.session import CHAT, Case, Session, user
from ..client.stream import ChatStream
from ..client.vectors import embed
from .pooling import DOCUMENTS, spread

PROMPTS = [
    "Who are you, and what are you good at?",
    "Write a short story about a lighthouse.",
    "How would you find a shop's three best customers in its records?",
    "Give me some advice for a rainy Sunday.",
]
_OPENING_TOKENS = 64
_ROUNDING = 0.01  # of the distance between unlike texts


def _model(session: Session, adapter: str) -> str:
    """Asked for the adapter's name alone, SGLang lets the base model answer."""
    return adapter if session.target.routed else f"{session.target.model}:{adapter}"


def _opening(session: Session, model: str, prompt: str) -> str:
    body = session.chat_body(user(prompt), model=model, max_tokens=min(_OPENING_TOKENS, session.max_tokens))
    reply = session.exchange(CHAT, body, read_chat, ChatStream)
    check_not_degenerate(reply)
    if reply.finish not in ("stop", "length") or not (reply.reasoning + reply.content).strip():
        raise Fault("words", reply.shown(), f"{model} gave no answer: check that the adapter was made for this model")
    return reply.reasoning + reply.content


def differ(base: list[str], adapted: list[str]) -> bool:
    """Rounding can make a model part from its own answer, so the two must part from each other sooner than that."""

    def shared(one: str, other: str) -> float:
        parting = (at for at, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1])
        return next(parting, math.inf)

    return shared(base[0], adapted[0]) < min(shared(*base), shared(*adapted))


def _words_differ(session: Session, models: list[str], prompt: str) -> bool:
    said = [_opening(session, model, prompt) for model in models * 2]
    return differ(said[::2], said[1::2])


def _vectors_differ(session: Session, models: list[str], prompt: str) -> bool:
    base, adapted, *again = (embed(session, [prompt], model=model)[0] for model in models * 2)
    noise = sum(map(math.dist, (base, adapted), again))
    return math.dist(base, adapted) > noise + _ROUNDING * spread(embed(session, DOCUMENTS))


def _check_differs(session: Session, case: Case, adapter: str) -> None:
    listed = list(session.server.models())
    if adapter not in listed:
        raise Fault(adapter, listed, "the adapter is not loaded: read the engine's journal")
    models = [session.target.model, _model(session, adapter)]
    differs = _vectors_differ if session.target.kind == "embedding" else _words_differ
    if any(differs(session, models, prompt) for prompt in session.options["prompts"]):
        return
    cause = "the base model answers for the adapter, or the adapter changes nothing here: give prompts of its subject"
    raise Fault(case.expected, case.got, cause)


def run(session: Session) -> None:
    if not session.options["names"]:
        session.notes.append("There is no adapter.")
    for adapter in session.options["names"]:
        with session.case(adapter, "an answer unlike the base model's") as case:
            _check_differs(session, case, adapter)
    for own in session.options["cases"]:
        with session.case(own["name"], own["answer"]):
            expect_mention(session.chat(user(own["prompt"]), model=_model(session, own["adapter"])), own["answer"])


def _check(options: Mapping[str, Any]) -> None:
    for own in options["cases"]:
        if own["adapter"] not in options["names"]:
            known = ", ".join(options["names"]) or "none"
            raise HearthError(f"Gate adapters: no adapter is called {own['adapter']}. Name one of these: {known}.")
        if own["name"] in options["names"]:
            raise HearthError(f"Gate adapters has two cases named '{own['name']}'. Rename yours.")


GATE = Gate(
    "adapters",
    run,
    {
        **REQUESTS,
        "names": Option("list", "The adapters. In an inventory, always all of the service's.", [], elements="str"),
        "prompts": Option(
            "list", "Each adapter must answer one of these unlike the base model.", PROMPTS, elements="str", filled=True
        ),
        "cases": own_cases(
            name=CASE_NAME,
            adapter=Option("str", "The adapter that is asked.", required=True),
            prompt=CASE_PROMPT,
            answer=Option("str", "Words that the answer must hold, in any letter case.", required=True),
        ),
    },
    cost="4 to 16 replies of 64 tokens for each adapter.",
    timeout=600,
    check=_check,
)
