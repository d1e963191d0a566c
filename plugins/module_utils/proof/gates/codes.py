"""Questions whose only point is whether the model could read a code in its prompt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..client.claims import mentions
from ..client.fault import Fault
from ..client.hygiene import check_finished
from ..client.judge import expect_answer
from ..client.reply import Reply
from ..client.session import Session

_BRIEF = 512  # tokens, in which most models that think have quoted the code


def ask(
    session: Session,
    messages: Sequence[Mapping[str, Any]],
    code: str,
    expect: Callable[[Reply, str], None] = expect_answer,
    neighbours: Sequence[str] = (),
    **how: Any,
) -> None:
    """A model may think without end about a trivial question. If its thoughts quote the code, it has read it."""
    for limit in sorted({min(_BRIEF, session.max_tokens), session.max_tokens}):
        reply = session.chat(messages, may_be_cut=True, max_tokens=limit, **how)
        has_read = mentions(reply.reasoning, code)
        text = reply.content if has_read else reply.reasoning + reply.content  # a long thought has numbers of its own
        if any(other in text for other in neighbours if other != code):
            raise Fault(code, text, "the answer belongs to another request: batching mixes them up")
        if reply.finish != "length":
            break
        if has_read:
            return
    check_finished(reply)
    expect(reply, code)
