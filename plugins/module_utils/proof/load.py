"""One round of load on an engine, counted as SGLang's serving benchmark counts it.

That benchmark belongs to the build, so two engines would be timed by two programs. Here all meet the same one.
While the clock runs, callers only note what arrives and when. It is read afterwards, so that this process keeps up.
"""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..base.system.secrets import scrub
from ..model.comparison import Load, Round
from ..model.target import Target
from .client.fault import Fault
from .client.reply import Reply, status_fault
from .client.session import CHAT, Session, user
from .client.stream import ChatStream, events
from .figures import percentile
from .gates.catalog import check_options
from .gates.haystack import Ruler, counted, document, filler

_TASK = "Leave the log aside. Write a long essay, of at least 2000 words, on how bread is made."


@dataclass
class _Heard:
    asked: float
    pieces: list[tuple[float, bytes]] = field(default_factory=list)
    fault: Fault | None = None


def run_round(target: Target, load: Load, callers: int) -> Round:
    """Nothing that the server does raises."""
    session = Session(target, check_options("health", load["fields"]), time.monotonic() + load["timeout"])
    count, began = callers * load["requests"], time.monotonic()
    try:
        bodies = _own(session, load, count) if load["prompts"] else _shaped(session, load, count)
    except Fault as fault:
        heard = [_Heard(began, fault=fault)] * count
    else:
        with ThreadPoolExecutor(callers) as pool:
            began = time.monotonic()
            heard = list(pool.map(partial(_ask, session), bodies))
    seconds, replies, faults = time.monotonic() - began, [], []
    for each in heard:
        try:
            replies.append(_read(each))
        except Fault as fault:
            faults.append(scrub(f"{fault.cause} ({fault.got})", [target.api_key])[:300])
    gaps = sorted(gap for reply in replies for gap in _gaps(reply))
    return Round(
        seconds=seconds,
        requests=count,
        errors=len(faults),
        error=faults[0] if faults else "",
        prompt_tokens=sum(counted(reply.prompt_tokens) for reply in replies),
        output_tokens=sum(counted(reply.output_tokens) for reply in replies),
        decode_seconds=sum(reply.arrivals[-1] - reply.arrivals[0] for reply in replies),
        first_tokens=[round(reply.arrivals[0] - reply.started, 5) for reply in replies],
        gaps=[round(percentile(gaps, point / 100), 6) for point in range(101)] if gaps else [],
        accept_length=_accept_length(session) if replies else None,
    )


def _shaped(session: Session, load: Load, count: int) -> list[dict[str, Any]]:
    """No two share a prefix, and every answer has the full length."""
    sentences = Ruler.measure(session).sentences(load["prompt_tokens"])
    prompts = [document(filler(random.Random(number), sentences), _TASK) for number in range(count)]
    return [session.chat_body(user(text), True, max_tokens=load["output_tokens"], ignore_eos=True) for text in prompts]


def _own(session: Session, load: Load, count: int) -> list[dict[str, Any]]:
    """The same ones in each round and for each variant, taken evenly from the whole list."""
    prompts, bodies = load["prompts"], []
    for number in range(count):
        fields = {
            "max_tokens": load["output_tokens"],
            **prompts[number * max(len(prompts), count) // count % len(prompts)],
        }
        bodies.append(session.chat_body(fields.pop("messages"), True, **fields))
    return bodies


def _ask(session: Session, body: dict[str, Any]) -> _Heard:
    heard = _Heard(time.monotonic())
    try:
        with session.transport.open(CHAT, body) as response:
            if response.status != 200:
                raise status_fault(CHAT, response.status, response.body())
            heard.pieces = [(time.monotonic(), piece) for piece in response.pieces()]
    except Fault as fault:
        heard.fault = fault
    return heard


def _read(heard: _Heard) -> Reply:
    if heard.fault:
        raise heard.fault
    reply, arrived = Reply(started=heard.asked), heard.asked

    def replay() -> Iterator[bytes]:
        nonlocal arrived
        for arrived, piece in heard.pieces:  # noqa: B007
            yield piece

    stream = ChatStream(reply)
    times: list[float] = []
    for data in events(replay()):
        stream.add(data)
        times += [arrived] * (len(reply.arrivals) - len(times))
    stream.close()
    if reply.finish not in ("stop", "length", "tool_calls"):
        raise Fault("a finished answer", reply.finish, "the engine gave the request up")
    if not times or not counted(reply.output_tokens):
        raise Fault("tokens", "none", "the answer is empty")
    reply.arrivals = times
    return reply


def _gaps(reply: Reply) -> list[float]:
    """A chunk may carry several tokens, as with speculation, and then its wait is shared among them."""
    times = reply.arrivals
    share = min(1, len(times) / counted(reply.output_tokens))
    return [(later - earlier) * share for earlier, later in zip(times, times[1:])]


def _accept_length(session: Session) -> float | None:
    try:
        return session.server.says.accept_length()
    except Fault:
        return None
