"""One run of one gate: its cases, and the requests that they make."""

from __future__ import annotations

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

from ...model.target import Target
from ...sglang.testimony import ASK_FOR_IDS
from .fault import BadStatus, Fault, NotApplicable, OutOfTime
from .hygiene import check_reply
from .reply import Miss, Reply, malformed, read_chat, read_object, status_fault
from .server import Server
from .stream import ChatStream, events
from .transport import Response, Transport
from .witness import observe

CHAT = "/v1/chat/completions"
_SWITCHES = "chat_template_kwargs"
_KEPT_EXCHANGES = 8
_MOST_SIDE_BY_SIDE = 16
SAMPLED = {"temperature": 0.7}


class Assembler(Protocol):
    def add(self, data: str) -> bool: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class Case:
    name: str
    expected: Any = ""
    got: Any = ""
    fault: Fault | None = None
    waived: str | None = None  # the reason, where it is not in the gate's options
    step: str = ""  # which of the case's requests is under way
    metrics: dict[str, float] = field(default_factory=dict)
    exchanges: deque[tuple[Mapping[str, Any], Reply]] = field(default_factory=lambda: deque(maxlen=_KEPT_EXCHANGES))
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    key: str = ""  # of a case whose outcome later releases are held to
    is_limit: bool = False  # the model's own mistake, which blocks nothing
    is_second_chance: bool = False  # it is sampled, and decides only whether a mistake was bad luck


_UNDER_WAY: ContextVar[Case | None] = ContextVar("case", default=None)


def user(content: Any) -> list[dict[str, Any]]:
    return [{"role": "user", "content": content}]


def thinking_fields(thinking: bool | None) -> dict[str, Any]:
    """Qwen's and GLM's templates read the first switch; Kimi's and DeepSeek's read the second."""
    return {} if thinking is None else {_SWITCHES: {"enable_thinking": thinking, "thinking": thinking}}


class Session:
    def __init__(self, target: Target, options: Mapping[str, Any], deadline: float) -> None:
        self.target, self.options = target, options
        self.transport = Transport(target, deadline)
        self.server = Server(target, self.transport)
        self.cases: list[Case] = []
        self.metrics: dict[str, float] = {}
        self.notes: list[str] = []
        self.remarks: list[str] = []  # notes that belong in the run's summary too
        self.not_applicable: dict[str, str] = {}  # cases that are neither passed nor failed, and why

    @property
    def seconds_left(self) -> float:
        return self.transport.deadline - time.monotonic()

    @property
    def max_tokens(self) -> int:
        context = self.server.context
        return min(self.options["max_tokens"], max(context // 8, 64)) if context else self.options["max_tokens"]

    @property
    def samples(self) -> bool:
        """Whether the user has replaced greedy decoding."""
        return bool(self.options["extra_body"].get("temperature"))

    @cached_property
    def width(self) -> int:
        """How many requests are made at once. Another server may have one slot, or a limit on requests."""
        usual = _MOST_SIDE_BY_SIDE if self.server.is_sglang else 1
        return min(self.target.concurrency or usual, _MOST_SIDE_BY_SIDE)

    @cached_property
    def _slots(self) -> threading.Semaphore:
        return threading.Semaphore(self.width)

    @property
    def current(self) -> Case:
        last = self.cases[-1] if self.cases and self.cases[-1].ended is None else Case("")
        return _UNDER_WAY.get() or last

    def sampling(self) -> dict[str, Any]:
        """The fields that make a second chance a new draw."""
        if not self.current.is_second_chance:
            return {}
        return {"temperature": self.options["extra_body"].get("temperature") or SAMPLED["temperature"], "seed": None}

    def seed(self) -> int:
        given = self.options["seed"]
        self.metrics["seed"] = seed = secrets.randbelow(10**9) if given is None else given
        return seed

    @contextmanager
    def case(self, name: str, expected: Any = "", is_second_chance: bool = False) -> Iterator[Case]:
        """A Fault raised inside fails this case, and the gate goes on while it has time."""
        case = Case(name, expected, is_second_chance=is_second_chance)
        if not is_second_chance:
            self.cases.append(case)
        outer = _UNDER_WAY.set(case)
        try:
            yield case
        except NotApplicable as reason:
            if not is_second_chance:
                self.cases.remove(case)
                self.not_applicable[name] = str(reason)
        except Fault as fault:
            case.fault = fault
            if isinstance(fault, Miss) and fault.is_the_models:
                fault.cause = f"{fault.what}; the model wrote it so"
            if isinstance(fault, OutOfTime):
                raise
        except Exception as error:
            case.fault = Fault("a reply that can be judged", repr(error), "the gate could not judge this case")
        finally:
            case.ended = time.monotonic()
            _UNDER_WAY.reset(outer)

    def lacks(self, feature: str, evidence: Any) -> Exception:
        """What to raise where the server plainly has no such feature."""
        if self.target.promised and not self.options.get("optional"):
            return Fault(feature, evidence, f"the server has no {feature}: turn it on, or skip this with the reason")
        return NotApplicable(f"the server has no {feature}")

    def in_each_mode(self, case: Case, ask: Callable[[bool], None]) -> None:
        """`ask` is told whether to stream."""
        self.side_by_side(case, {mode: partial(ask, mode == "streamed") for mode in self.options["modes"]})

    def side_by_side(self, case: Case, steps: Mapping[str, Callable[[], None]]) -> None:
        """Run a case's steps at once, since a model that thinks takes long over each. It applies if any step does.

        Any that fails, fails it. The model's own mistake in one step must not hide the server's fault in another.
        """
        slots = self._slots  # here, or each thread might make its own

        def take(step: Callable[[], None]) -> None:
            with slots:
                step()

        with ThreadPoolExecutor(len(steps)) as pool:
            outcomes = {name: pool.submit(copy_context().run, take, step) for name, step in steps.items()}
        left_out, mistakes = {}, {}
        for case.step, outcome in outcomes.items():
            try:
                outcome.result()
            except NotApplicable as reason:
                left_out[f"{case.name} ({case.step})"] = str(reason)
            except Miss as miss:
                if not miss.is_the_models:
                    raise
                mistakes[case.step] = miss
        if mistakes:
            case.step = next(iter(mistakes))
            raise mistakes[case.step]
        if len(left_out) == len(steps):
            raise NotApplicable(next(iter(left_out.values())))
        self.not_applicable.update(left_out)

    @contextmanager
    def optional_switch(self, thinking: bool | None) -> Iterator[None]:
        """Around a case that sets the thinking switch unasked. A server that has none refuses it in both positions."""
        try:
            yield
        except BadStatus as fault:
            wanted = self.options.get("expect_reasoning") or _SWITCHES in self.chat_body([])
            if thinking is None or wanted or not fault.refused:
                raise
            if self._takes({}) and not any(self._takes(thinking_fields(position)) for position in (True, False)):
                raise NotApplicable(f"the server has no thinking switch: it refuses {_SWITCHES}") from None
            raise

    def _takes(self, fields: Mapping[str, Any]) -> bool:
        with self.transport.open(CHAT, self.chat_body(user("Hello."), max_tokens=1, **fields)) as response:
            response.body()
        return response.status == 200

    def chat_body(self, messages: Sequence[Mapping[str, Any]], stream: bool = False, **fields: Any) -> dict[str, Any]:
        """With `pinned=False` the sampling is left to the server, as most callers leave it."""
        sampling = {"temperature": 0, "seed": 0} if fields.pop("pinned", True) else {}
        body: dict[str, Any] = {"model": self.target.model, **sampling, "max_tokens": self.max_tokens}
        for layer in (
            thinking_fields(self.options.get("thinking")),
            self.options["extra_body"],
            self.sampling(),
            fields,
        ):
            switches = {**body.get(_SWITCHES, {}), **(layer.get(_SWITCHES) or {})}
            body.update(layer, **({_SWITCHES: switches} if switches else {}))
        body.update(messages=list(messages), stream=stream)
        if stream:
            body["stream_options"] = {"include_usage": True}
        return body

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        stream: bool = False,
        may_be_cut: bool = False,
        with_ids: bool = True,
        **fields: Any,
    ) -> Reply:
        """Ask once, and hold the reply to what every reply must be."""
        body = self.chat_body(messages, stream, **fields)
        reply, proven = self.witnessed(body) if with_ids else (self.exchange(CHAT, body, read_chat, ChatStream), None)
        try:
            check_reply(reply, forced=fields.get("tool_choice") not in (None, "auto", "none"), may_be_cut=may_be_cut)
        except Miss as miss:
            raise proven or miss from None
        if proven:
            raise proven
        if not may_be_cut and (reply.output_tokens or 0) > body["max_tokens"]:
            raise Fault(f"at most {body['max_tokens']} tokens", reply.output_tokens, "max_tokens is not honoured")
        return reply

    def witnessed(self, body: Mapping[str, Any]) -> tuple[Reply, Fault | None]:
        """A chat reply with the texts of its token ids, where they can be had, and the fault that they prove."""
        asking = ASK_FOR_IDS if self.server.is_sglang else {}  # other servers may refuse a field of SGLang's
        reply = self.exchange(CHAT, {**body, **asking}, read_chat, ChatStream)
        return reply, observe(self.server, body, reply)

    def exchange(
        self,
        path: str,
        body: Mapping[str, Any],
        read_whole: Callable[[Reply, dict[str, Any]], None],
        assembler: Callable[[Reply], Assembler],
    ) -> Reply:
        reply = Reply(started=time.monotonic())
        case = self.current
        case.exchanges.append((body, reply))
        with self.transport.open(path, body) as response:
            if response.status != 200:
                raise status_fault(path, response.status, response.body())
            if body.get("stream"):
                self._follow(response, reply, assembler(reply))
            else:
                read_whole(reply, read_object(response.body()))
        case.got, reply.markers = reply.shown(), self.server.markers
        if reply.model != body.get("model") and not self.server.answers_as(reply.model):
            raise Fault(self.target.model, reply.model, "another model answered: check for a fallback or a wrong route")
        return reply

    def _follow(self, response: Response, reply: Reply, assembler: Assembler) -> None:
        if response.content_type != "text/event-stream":
            raise malformed("a stream of type text/event-stream", response.content_type)
        for data in events(response.pieces()):
            if assembler.add(data):
                break
            if reply.arrivals:  # Only output counts as progress; keep-alives do not.
                response.patience = reply.arrivals[-1] + self.options["stall_timeout"]
        assembler.close()
