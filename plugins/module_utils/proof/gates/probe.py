"""The least that shows a server alive, and the requests that warm one up."""

from __future__ import annotations

from typing import Any

from ...model.gates import GateResult
from ...model.target import Target
from ..client.fault import Fault
from ..client.hygiene import check_not_degenerate
from ..client.reply import read_chat
from ..client.runner import execute
from ..client.session import CHAT, Session, user
from ..client.stream import ChatStream
from ..client.values import record
from . import health, pooling
from .catalog import check_options


def _alive(session: Session) -> None:
    health.check_identity(session)
    (_completes if session.target.kind == "chat" else _pools)(session)


def _pools(session: Session) -> None:
    with session.case(session.target.kind, "finite results that follow their inputs"):
        pooling.spread(pooling.outputs(session, session.target.kind, pooling.DOCUMENTS[::2]))


def _completes(session: Session) -> None:
    with session.case("completion", "readable text"):
        # A model that thinks may still be doing so at the cap; sound reasoning shows life as well as an answer does.
        # Leaked markup is for the gates to report: a server that has it is no less alive.
        reply = session.exchange(CHAT, session.chat_body(user(health.QUESTION)), read_chat, ChatStream)
        check_not_degenerate(reply)
        if reply.finish not in ("stop", "length"):
            raise Fault("finish_reason stop or length", reply.finish, "generation did not end well: read the journal")
        if not any(character.isalpha() for character in reply.content + reply.reasoning):
            raise Fault("words", reply.shown(), "the reply holds no words: check the checkpoint and its quantization")


def alive(target: Target, timeout: float) -> GateResult:
    """Identity and one real answer of the target's kind, as a result of the gate "alive"."""
    return execute("alive", _alive, target, check_options("health", {"timeout": timeout, "max_tokens": 64}))


def _warm(session: Session) -> None:
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": record(city="string")}}
    requests: list[tuple[str, dict[str, Any]]] = [
        (health.QUESTION, {}),
        ("The river runs past the old mill. " * 30 + health.QUESTION, {"stream": True}),
        (health.QUESTION, {"response_format": schema}),
    ]
    for prompt, fields in requests:
        with session.case("warm-up"):
            session.chat(user(prompt), may_be_cut=True, **fields)


def _warm_pooling(session: Session) -> None:
    for texts in (pooling.DOCUMENTS[:1], pooling.DOCUMENTS):
        with session.case("warm-up"):
            pooling.outputs(session, session.target.kind, texts)


def warm_up(target: Target, timeout: float) -> None:
    """Make the engine compile what its first requests need. Nothing is judged: the gates come next."""
    requests = _warm if target.kind == "chat" else _warm_pooling
    execute("warm-up", requests, target, check_options("health", {"timeout": timeout, "max_tokens": 8}))
