"""SGLang's HTTP routes: those that callers may reach, and on which of them an engine cannot be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .traits import Trait

# These two take no key.
HEALTH, METRICS = "/health", "/metrics"
RERANK, SCORE = "/v1/rerank", "/v1/score"
TOKENIZE, DETOKENIZE = "/tokenize", "/detokenize"
COMPLETIONS, RESPONSES = "/v1/completions", "/v1/responses"
MESSAGES, COUNT_TOKENS = "/v1/messages", "/v1/messages/count_tokens"
_GENERATING = ("/v1/chat/completions", COMPLETIONS, RESPONSES, MESSAGES)
_WITHOUT_WEIGHTS = (COUNT_TOKENS, "/v1/tokenize", "/v1/detokenize", TOKENIZE, DETOKENIZE)
# Only these reach an engine. Each takes a JSON body with `model`.
FOR_CALLERS = (*_GENERATING, "/v1/embeddings", RERANK, SCORE, "/v1/classify", *_WITHOUT_WEIGHTS)
# Each of these gates is the only proof of its routes.
ROUTES_OF_GATE = {"responses": (RESPONSES,), "messages": (MESSAGES, COUNT_TOKENS), "completions": (COMPLETIONS, SCORE)}


def closed_routes(gates: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Those whose gate is skipped, unless they are kept open. Options stored without `keep_open` close none."""
    closed = []
    for gate, routes in ROUTES_OF_GATE.items():
        options = gates.get(gate, {})
        if options.get("skip"):
            closed += [route for route in routes if route not in options.get("keep_open", routes)]
    return closed


def refused_paths(version: str | None, kind: str) -> list[str]:
    """Where one caller could crash this engine for all. It gets scoring or generation, and never both.

    An embedding model scores in another way.
    """
    if not Trait.DIES_OF_MIXED_SCORING.of(version):
        return []
    return {"chat": [SCORE, RERANK], "rerank": list(_GENERATING)}.get(kind, [])


def adapter_paths(version: str | None) -> list[str]:
    """Where it applies the adapter that `model` names, or uses no weights. Elsewhere the base model would answer."""
    paths = ["/v1/chat/completions", COMPLETIONS, MESSAGES, "/v1/embeddings", *_WITHOUT_WEIGHTS]
    if Trait.SCORES_WITH_ADAPTERS.of(version):
        paths.append(SCORE)
    return paths
