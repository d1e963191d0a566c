"""The least that shows a server alive."""

from __future__ import annotations

from ...model.gates import GateResult
from ...model.target import Target
from ..client.fault import Fault
from ..client.hygiene import check_not_degenerate
from ..client.reply import read_chat
from ..client.runner import execute
from ..client.session import CHAT, Session, user
from ..client.stream import ChatStream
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
