"""The routes on which one caller can crash an engine for all."""

from __future__ import annotations

from ..base.versions import numbers

# /v1/score, and /v1/rerank on a model that generates, ask for the log-probabilities of chosen tokens. In these versions
# the scheduler dies when such a request shares a batch with any other kind (SGLang's issue 34719). So an engine gets
# only one of the two kinds. An embedding model scores in another way.
FIRST_AFFECTED, FIRST_FIXED = (0, 5, 10), (0, 5, 21)
REFUSED = {
    "chat": ["/v1/score", "/v1/rerank"],
    "rerank": ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"],
}


def refused_paths(version: str | None, kind: str) -> list[str]:
    """None are refused if the version is unknown."""
    if not version:
        return []
    release = numbers(version)[:3]
    before_the_fix = release < FIRST_FIXED or (release == FIRST_FIXED and ("dev" in version or "rc" in version))
    return REFUSED.get(kind, []) if release >= FIRST_AFFECTED and before_the_fix else []
