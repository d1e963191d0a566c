"""The requests that make an engine compile its kernels before any caller comes.

SGLang compiles a kernel when a request first needs it, and every other request waits meanwhile: for minutes, in the
case of FlashInfer's sampler. Nothing is judged here, and a request that the engine refuses has done no harm.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..model.target import Target
from ..sglang.routes import COMPLETIONS, RERANK
from .client.calls import tool_fields
from .client.fault import Fault
from .client.server import Server
from .client.session import CHAT, user
from .client.transport import Transport
from .client.values import record
from .client.vectors import EMBEDDINGS
from .gates import pictures

Request = tuple[str, dict[str, Any]]  # a path, and a body without its model

QUESTION = "Name a city."
LONGEST_WORDS = 20_000  # more than one chunk of a prefill
WIDEST = 256
_CITY = record(city="string")
_PENALTIES = {"frequency_penalty": 0.2, "presence_penalty": 0.2, "repetition_penalty": 1.1}
_FILTERS = {"top_p": 0.9, "top_k": 20}
# Each of these takes another path through the sampler. The filters are spelt out, since a model may have defaults.
_UNFILTERED = {"temperature": 0.7, "top_p": 1, "top_k": -1, "min_p": 0}
_OPTIONS: tuple[dict[str, Any], ...] = (
    {"temperature": 0},
    {},
    _FILTERS,
    {**_FILTERS, "min_p": 0.05},
    _PENALTIES,
    {"logit_bias": {"100": -1}},
    {"logprobs": True, "top_logprobs": 5},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": _CITY}}},
    tool_fields([{"name": "visit", "parameters": _CITY}], "required"),
)


def send_every_kind(target: Target, timeout: float) -> None:
    """Each request has `timeout` seconds, and the first that gets no reply is the last."""
    transport = Transport(target, time.monotonic() + timeout)
    requests = _for_chat if target.kind == "chat" else _for_pooling
    with suppress(Fault):
        for path, body in requests(target, _long_texts(Server(target, transport).context)):
            transport.deadline = time.monotonic() + timeout
            with transport.open(path, {"model": target.model, **body}) as response:
                response.body()


def _for_chat(target: Target, long_texts: list[str]) -> Iterator[Request]:
    short = {"max_tokens": 4, **_UNFILTERED}
    for options in _OPTIONS:
        for replies in _widths(target)[:2]:  # PyTorch and Triton compile a batch of one apart from all others
            yield CHAT, {**short, **options, "messages": user(QUESTION), "n": replies}
    # PyTorch compiles this penalty once more for a prompt or a batch that is too large for the CUDA graphs.
    penalised = {**short, "repetition_penalty": _PENALTIES["repetition_penalty"]}
    for text in long_texts:
        yield CHAT, {**penalised, "messages": user(text)}
    for width in _widths(target):
        yield COMPLETIONS, {**penalised, "prompt": _texts(width)}
    picture = pictures.figures([("circle", "red")])
    yield CHAT, {**short, "messages": user([picture, {"type": "text", "text": QUESTION}])}


def _for_pooling(target: Target, long_texts: list[str]) -> Iterator[Request]:
    for texts in [*map(_texts, _widths(target)), long_texts]:
        if target.kind == "embedding":
            yield EMBEDDINGS, {"input": texts}
        else:
            yield RERANK, {"query": QUESTION, "documents": texts}


def _widths(target: Target) -> list[int]:
    """Several kernels are compiled anew for each power of two that a batch reaches."""
    most = min(target.concurrency or WIDEST, WIDEST)
    return sorted({min(2**power, most) for power in range(WIDEST.bit_length())})


def _texts(count: int) -> list[str]:
    return [f"{number} of {count}. {QUESTION}" for number in range(count)]


def _long_texts(context: int | None) -> list[str]:
    """The second begins with the first, and so meets the prefix cache. A word is at most two tokens."""
    words = min((context or 512) // 3, LONGEST_WORDS)
    return ["river " * (words // 4), "river " * words]
