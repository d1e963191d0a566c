"""The gates of services that generate nothing: an embedding model's vectors, and a reranker's scores.

What a reranker gives a text is treated as a vector of one number, so that both kinds are judged by the same cases.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...sglang import knobs
from ..client.fault import Fault
from ..client.gate import CASE_NAME, REQUESTS, Gate, chosen, own_cases, select
from ..client.options import Option
from ..client.session import Case, Session
from ..client.vectors import Vector, embed, rerank, spread

TOLERANCE = 0.1
# Of unlike lengths, so that a batch which pads or cuts them wrongly shows.
DOCUMENTS = (
    "Bread is baked from flour, water and yeast.",
    "The striker scored twice in the second half of the football match, and the home side won the cup.",
    "Paris is the capital of France.",
    "A doctor can prescribe medicine for a fever that lasts longer than three days.",
    "Cats and dogs are common pets.",
)
QUERY = "Which city is the French capital?"
RANKINGS = [
    {"name": name, "query": query, "best": DOCUMENTS[best], "others": [*DOCUMENTS[:best], *DOCUMENTS[best + 1 :]]}
    for name, query, best in (
        ("capital", QUERY, 2),
        ("baking", "What are the ingredients of a loaf?", 0),
        ("animals", "Which animals do people keep at home?", 4),
    )
]
_CACHED = f"an encoder cannot reuse or split a prompt: set {knobs.WHOLE_PROMPTS}"


def outputs(session: Session, kind: str, texts: Sequence[str]) -> list[Vector]:
    return embed(session, texts) if kind == "embedding" else [[score] for score in rerank(session, QUERY, texts)]


def _agree(case: Case, first: Sequence[Vector], again: Sequence[Vector], tolerance: float, cause: str) -> None:
    apart = max(math.dist(*pair) for pair in zip(first, again)) / spread(first)
    case.expected, case.got = f"within {tolerance:.0%} of the distance between unlike texts", f"{apart:.2%}"
    case.metrics["apart"] = round(apart, 6)
    if apart > tolerance:
        raise Fault(case.expected, case.got, cause)


def check_ranking(session: Session, kind: str, ranking: Mapping[str, Any], name: str) -> None:
    """The right document is in the middle, where no fixed order puts it first."""
    others, middle = ranking["others"], (len(ranking["others"]) + 1) // 2
    documents = [*others[:middle], ranking["best"], *others[middle:]]
    with session.case(name, ranking["best"]) as case:
        if kind == "embedding":
            query, *vectors = embed(session, [ranking["query"], *documents])
            scores = [sum(a * b for a, b in zip(query, it)) / math.hypot(*query) / math.hypot(*it) for it in vectors]
        else:
            scores = rerank(session, ranking["query"], documents)
        rival, text = max((score, documents[at]) for at, score in enumerate(scores) if at != middle)
        case.got, case.metrics["margin"] = ranking["best"], round(scores[middle] - rival, 6)
        if scores[middle] <= rival:
            raise Fault(ranking["best"], text, "the wrong document ranks first: check the checkpoint and its pooling")


def burst(session: Session, case: Case, width: int, count: int) -> None:
    """Callers at the same time get what each would get alone."""
    kind = session.target.kind
    alone = [outputs(session, kind, [text])[0] for text in DOCUMENTS]
    turns = [at % len(DOCUMENTS) for at in range(max(count, len(DOCUMENTS)))]
    with ThreadPoolExecutor(width) as pool:
        together = list(pool.map(lambda at: outputs(session, kind, [DOCUMENTS[at]])[0], turns))
    _agree(case, [alone[at] for at in turns], together, TOLERANCE, "results differ under load: batching mixes them up")


def run(kind: str, session: Session) -> None:
    options = session.options
    agree = partial(_agree, tolerance=options["tolerance"])
    with session.case("shape", "one finite result for each input") as case:
        vectors = outputs(session, kind, DOCUMENTS)
        spread(vectors)
        case.got = f"{len(vectors)} results"
        if kind == "embedding":
            session.metrics["dimensions"] = size = len(vectors[0])
            if options["dimensions"] not in (None, size):
                raise Fault(
                    options["dimensions"], size, "the vectors have another length, so stored ones will not match"
                )
    with session.case("repeat") as case:
        fresh = [f"{secrets.token_hex(3)} {text}" for text in DOCUMENTS]  # so that no cache holds the first answer
        first = outputs(session, kind, fresh)
        agree(case, first, outputs(session, kind, fresh), cause=f"a text's second result is not its first: {_CACHED}")
    with session.case("batch") as case:
        alone = [outputs(session, kind, [text])[0] for text in DOCUMENTS]
        cause = f"a batch disagrees with single inputs: check {knobs.BATCHING}"
        agree(case, alone, outputs(session, kind, DOCUMENTS), cause=cause)
    if kind == "embedding":
        with session.case("base64") as case:
            plain, packed = embed(session, DOCUMENTS), embed(session, DOCUMENTS, encoding_format="base64")
            agree(case, plain, packed, cause="the vectors differ in base64, which OpenAI's clients ask for")
    for ranking in chosen(RANKINGS, options):
        check_ranking(session, kind, ranking, ranking["name"])


def _check(options: Mapping[str, Any]) -> None:
    for case in options["cases"]:
        if case["name"] in ("shape", "repeat", "batch", "base64"):
            raise HearthError(f"A built-in case is named '{case['name']}'. Give yours another name.")


_OPTIONS = {
    "extra_body": REQUESTS["extra_body"],
    "select": select(str(each["name"]) for each in RANKINGS),
    "tolerance": Option(
        "float",
        "How far two results for one text may differ, as a share of the distance between unlike texts.",
        TOLERANCE,
        least=0,
        most=0.5,
    ),
    "cases": own_cases(
        name=CASE_NAME,
        query=Option("str", "What is searched for, with any prefix that the model needs.", required=True),
        best=Option("str", "The document that must rank first.", required=True),
        others=Option("list", "Documents that must rank below it.", required=True, elements="str", filled=True),
    ),
}
_DIMENSIONS = Option("int", "The length that every vector must have.", least=2)
_COST = "About 20 requests of a few short texts."
EMBEDDING = Gate(
    "embedding", partial(run, "embedding"), {**_OPTIONS, "dimensions": _DIMENSIONS}, 300, check=_check, cost=_COST
)
RERANK = Gate("rerank", partial(run, "rerank"), _OPTIONS, 300, check=_check, cost=_COST)
