"""What the comparisons of every kind of model share: the operator's consent, and the words around it."""

from __future__ import annotations

from typing import Any, NoReturn

from ...model.fidelity import Reference
from ..client.fault import Fault
from ..client.session import Case, Session

CANARY = "canary"
HOW_TO_ACCEPT = """To accept the shift, run site.yml with -e 'promote_accept_shift="THE REASON"'."""


def name_of(reference: Reference) -> str:
    return reference["origin"]["release"] or "the reference"


class Comparison:
    """A server's cases against one reference."""

    def __init__(self, session: Session, reference: Reference) -> None:
        self.session = session
        self.reference = reference
        self.reason = session.target.fidelity.reason_for(reference)
        self.moved: list[str] = []  # the cases that found a shift

    def fail(self, case: Case, expected: Any, got: Any, cause: str) -> NoReturn:
        """End a case that found a shift. The operator's reason accepts that, and never an error of the server."""
        self.moved.append(case.name)
        case.waived = self.reason
        raise Fault(expected, got, cause)

    @property
    def is_accepted(self) -> bool:
        return bool(self.moved and self.reason)

    def advise(self) -> None:
        """Say how to accept a shift that would stop the run."""
        session = self.session
        if self.reason or not session.target.promised or not set(self.moved) - set(session.options["waive"]):
            return
        if self.moved == [CANARY]:
            advice = f"If this host is meant to differ from the canary, waive the case `{CANARY}` for it."
        elif session.target.fidelity.accept:
            advice = "A reason accepts one shift, and this one has been used. Give promote_accept_shift another."
        else:
            advice = HOW_TO_ACCEPT
        if advice not in session.notes:
            session.notes.append(advice)
