"""Asking for embeddings and rerank scores, and holding each reply to what its clients need."""

from __future__ import annotations

import base64
import json
import math
import struct
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from ...sglang import knobs
from ...sglang.routes import RERANK
from .fault import Fault
from .reply import malformed, read_object, status_fault, take
from .session import Session
from .values import is_type

EMBEDDINGS = "/v1/embeddings"
Vector = list[float]
_WRONG_KIND = f"the server refused a valid request: check the service's `kind` against its model and {knobs.POOLING}"


def embed(session: Session, texts: Sequence[str], **fields: Any) -> list[Vector]:
    """One text is sent as a string, as clients do. The reply's `model` is not judged: SGLang puts a path there."""
    body = read_object(_post(session, EMBEDDINGS, input=texts[0] if len(texts) == 1 else list(texts), **fields))
    vectors = [_vector(each) for each in _in_order(take(body, "data", "array", required=True), len(texts))]
    if len({len(each) for each in vectors}) > 1:
        raise malformed("vectors of one length", [len(each) for each in vectors])
    return vectors


def rerank(session: Session, query: str, documents: Sequence[str]) -> list[float]:
    """Each document's score. SGLang answers with a list, and other servers with that list under `results`."""
    data = _post(session, RERANK, query=query, documents=list(documents))
    results = _as_list(data) or take(read_object(data), "results", "array", required=True)

    def score(result: dict[str, Any]) -> float:
        return _finite([result.get("score", result.get("relevance_score"))])[0]

    scores = [score(each) for each in _in_order(results, len(documents))]
    if [score(each) for each in results] != sorted(scores, reverse=True):
        raise malformed("the best document first", [score(each) for each in results])
    return scores


def spread(vectors: Sequence[Vector]) -> float:
    """How far apart unlike texts lie. It is the scale for noise, since each model has its own."""
    widest = max(math.dist(*pair) for pair in combinations(vectors, 2))
    if not widest:
        raise Fault("another result for each text", "one for all", "the input is ignored: check the checkpoint")
    return widest


def _as_list(data: bytes) -> list[Any] | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list) else None


def _post(session: Session, path: str, **fields: Any) -> bytes:
    body = {"model": session.target.model, **session.options["extra_body"], **fields}
    with session.transport.open(path, body) as response:
        data = response.body()
    if response.status != 200:
        fault = status_fault(path, response.status, data)
        raise Fault(fault.expected, fault.got, _WRONG_KIND) if response.status in (400, 422) else fault
    return data


def _in_order(results: list[Any], count: int) -> list[dict[str, Any]]:
    indexes = [take(each, "index", "integer", required=True) for each in results]
    if sorted(indexes) != list(range(count)):
        raise Fault(f"one result for each of {count} inputs", indexes, "results are missing or repeated")
    return sorted(results, key=lambda each: each["index"])


def _vector(result: dict[str, Any]) -> Vector:
    values = result.get("embedding")
    if isinstance(values, str):
        try:
            values = [each for (each,) in struct.iter_unpack("<f", base64.b64decode(values, validate=True))]
        except (ValueError, struct.error):
            raise malformed("32-bit floats in base64", values) from None
    if not isinstance(values, list) or len(values) < 2:
        raise Fault("a vector", values, "the model gives no vector: if it is a reranker, set `kind: rerank`")
    vector = _finite(values)
    if not any(vector):
        raise Fault("a vector with a direction", "only zeros", "the vector is empty: check the checkpoint")
    return vector


def _finite(values: list[Any]) -> Vector:
    """JSON has no NaN, so a server may write null for it."""
    for value in values:
        if not (is_type(value, "number") and math.isfinite(value)):
            raise Fault("finite numbers", value, "a value is not finite: check `dtype` and the quantization")
    return [float(value) for value in values]
