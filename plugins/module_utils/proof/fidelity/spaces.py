"""Whether an embedding model's vectors, or a reranker's scores, are still those that callers have stored."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...model.fidelity import Reference
from ..client.fault import Fault
from ..client.session import Case, Session
from ..client.vectors import Vector, embed, rerank, spread
from .comparing import CANARY, Comparison, name_of

# Stored references are of exactly these texts, so they must never change.
_TEXTS = (
    "The night train to Vienna leaves from the third platform.",
    "Trains are often late in winter.",
    "Simmer the lentils with an onion until they are soft, and add the salt last.",
    "The function returns an error if the file is missing.",
    "A hotel near the station serves soup until midnight.",
    "Le chat dort sur le canap\u00e9.",
)
# Each fits some texts in part, since every reranker agrees on the plain cases.
_QUERIES = ("How do I get to Austria?", "What can I eat late in the evening?", "What went wrong?")
_CONSEQUENCE = {
    "embedding": "the vectors are in another space than those of {}, so stored ones will not match",
    "rerank": "the scores are on another scale than those of {}, so callers' thresholds will not hold",
}


def _results(session: Session) -> list[Vector]:
    if session.target.kind == "embedding":
        vectors = embed(session, _TEXTS)
    else:
        vectors = list(map(list, zip(*(rerank(session, query, _TEXTS) for query in _QUERIES))))
    return [[float(f"{value:.5g}") for value in vector] for vector in vectors]


def _apart(session: Session, case: Case, before: Sequence[Vector], after: Sequence[Vector]) -> float:
    """As a share of the distance between unlike texts."""
    case.expected = f"within {session.options['space_tolerance']:.0%} of the distance between unlike texts"
    share = max(map(math.dist, before, after)) / spread(before)
    case.got, case.metrics["apart"] = f"{share:.1%}", round(share, 6)
    return share


def _compare(comparison: Comparison, name: str, whose: str, vectors: Sequence[Vector]) -> None:
    session, before = comparison.session, comparison.reference["vectors"]
    cause = _CONSEQUENCE[session.target.kind].format(whose)
    with session.case(name) as case:
        if len(before[0]) != len(vectors[0]):
            comparison.fail(case, f"{len(before[0])} dimensions", len(vectors[0]), cause)
        share = _apart(session, case, before, vectors)
        if name != CANARY:
            session.metrics["shift_space"] = round(max(share, session.metrics.get("shift_space", 0)), 6)
        if share > session.options["space_tolerance"]:
            comparison.fail(case, case.expected, case.got, cause)
    comparison.advise()


def judge(session: Session, earlier: Sequence[Reference], canary: Reference | None) -> Reference:
    """Run the cases, and return what the next release is to be held to. Another model is no excuse here."""
    origin, vectors = session.target.fidelity.origin, _results(session)
    with session.case("repeat") as case:
        if _apart(session, case, vectors, _results(session)) > session.options["space_tolerance"]:
            raise Fault(case.expected, case.got, "a text's second result is not its first")
    own = Reference(kind=session.target.kind, origin=origin, accepted="", vectors=vectors)
    if not earlier:
        session.not_applicable["space"] = "there is no reference yet"
    for number, reference in enumerate(earlier):
        comparison = Comparison(session, reference)
        _compare(comparison, f"space-{number + 1}" if number else "space", name_of(reference), vectors)
        if comparison.is_accepted:
            own["accepted"] = comparison.reason or ""
    if canary and canary["origin"]["model"] == origin["model"]:
        _compare(Comparison(session, canary), CANARY, "the canary", vectors)
    return earlier[0] if earlier and not own["accepted"] else own
