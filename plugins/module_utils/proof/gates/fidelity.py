"""Whether the model's numbers are still those of an earlier release. proof/fidelity/ does the work."""

from __future__ import annotations

from ...model import fidelity
from ..client.fault import NotApplicable
from ..client.gate import SEED, Gate
from ..client.options import Option
from ..client.session import Session
from ..fidelity import prompts, shift, words
from .pooling import TOLERANCE


def run(session: Session) -> None:
    from ..fidelity import probabilities, spaces  # the controller reads the options below in every run

    given, kind = session.target.fidelity, session.target.kind
    earlier = [reference for reference in given.earlier if reference["kind"] == kind]
    canary = given.canary if given.canary and given.canary["kind"] == kind else None
    judge = probabilities.judge if kind == "chat" else spaces.judge
    try:
        following = judge(session, earlier, canary)
    except NotApplicable as reason:
        session.not_applicable.update(dict.fromkeys(words.PLACES, str(reason)))
        return
    summary = words.sentence(session.metrics)
    if summary:
        session.remarks.insert(0, summary)
    if given.keep:
        given.keep(following)


GATE = Gate(
    fidelity.GATE,
    run,
    {
        "replies": Option("int", "How many replies the model writes, at once.", 24, least=1, most=prompts.MOST_PROMPTS),
        "reply_tokens": Option("int", "The length of each reply.", 192, least=8),
        "long_tokens": Option(
            "int",
            "The length of a new reference's long prompt, if the context has room. 0 leaves it out.",
            5000,
            least=0,
        ),
        "tolerance": Option("float", "The shift that any change may cause, beyond the model's noise.", 0.0, least=0),
        "precision_tolerance": Option(
            "float", "The further shift that a change of precision may cause.", shift.PRECISION_TOLERANCE, least=0
        ),
        "space_tolerance": Option(
            "float",
            "How far vectors or rerank scores may move, as a share of the distance between unlike texts.",
            TOLERANCE,
            least=0,
        ),
        "seed": SEED,
        "extra_body": Option("dict", "Fields laid over every request for vectors or rerank scores.", {}),
    },
    900,
    stages=("direct",),
    cost="24 replies of 192 tokens at once, and then about 100 requests that score 13,000 tokens. For vectors or "
    "rerank scores, at most six requests.",
)
