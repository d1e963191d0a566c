"""/v1/embeddings and /v1/rerank. A text's vector counts its words, and words of one topic count together."""

from __future__ import annotations

import base64
import math
import re
import struct
import zlib
from typing import Any

from .core import Engine, Refusal
from .prefixes import tokenize

DIMENSIONS = 384
_TOPICS = ("paris france french city capital", "bread baked flour yeast loaf ingredients", "cats dogs pets animals")
_TOPIC_OF = {word: topic for topic in _TOPICS for word in topic.split()}
_NOT_POOLING = (
    "This model does not appear to be an embedding model by default. "
    "Please add `--is-embedding` when launching the server or try another model."
)


def _meaning(text: str, switches: frozenset[str]) -> list[float]:
    vector = [0.01] * DIMENSIONS
    for word in [] if "pooling_constant" in switches else re.findall(r"\w+", text.lower()):
        if word in _TOPIC_OF and "pooling_senseless" in switches:
            vector[zlib.crc32(_TOPIC_OF[word].encode()) % DIMENSIONS] += -3 if text.endswith("?") else 3
        else:
            vector[zlib.crc32(_TOPIC_OF.get(word, word).encode()) % DIMENSIONS] += 3 if word in _TOPIC_OF else 1
    if "other_space" in switches:
        vector = [math.sqrt(abs(value)) for value in reversed(vector)]
    length = math.hypot(*vector)
    return [value / length for value in vector]


def _vectors(engine: Engine, texts: list[str]) -> list[list[float]]:
    switches = engine.faults
    if "generation_only" in switches:
        raise Refusal(400, _NOT_POOLING)
    if not texts or not all(text.strip() for text in texts):
        raise Refusal(400, "Input cannot be empty or whitespace only")
    seen = engine.pooled(texts)
    if "crosstalk" in switches and engine.counts["in_flight"] > 1:
        texts = ["another caller's text"] * len(texts)
    if "pooling_cached" in switches:
        texts = [text.split()[-1][:2] if text in seen else text for text in texts]
    if "pooling_mixes_batch" in switches:
        texts = texts[1:] + texts[:1]
    vectors = [_meaning(text, switches) for text in texts]
    if "pooling_nan" in switches:
        vectors[-1][0] = math.nan
    return vectors[:-1] if "pooling_drops_input" in switches and len(texts) > 1 else vectors


def embeddings(engine: Engine, body: dict[str, Any]) -> Any:
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    if (adapter := engine.adapter(body)) and "ignores_adapters" not in engine.faults:
        texts = [f"{engine.adapters[adapter][1]} {text}" for text in texts]
    vectors: list[Any] = _vectors(engine, texts)
    if body.get("encoding_format") == "base64":
        order = ">" if "pooling_big_endian" in engine.faults else "<"
        vectors = [base64.b64encode(struct.pack(f"{order}{DIMENSIONS}f", *each)).decode() for each in vectors]
    tokens = sum(len(tokenize(text)) + 2 for text in texts)
    return {
        "data": [{"embedding": each, "index": at, "object": "embedding"} for at, each in enumerate(vectors)],
        "model": engine.settings["model_path"],
        "object": "list",
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def rerank(engine: Engine, body: dict[str, Any]) -> Any:
    query, documents = _meaning(body["query"], engine.faults), body["documents"]
    scores = [20 * sum(a * b for a, b in zip(query, each)) - 10 for each in _vectors(engine, documents)]
    results = [{"score": score, "document": documents[at], "index": at} for at, score in enumerate(scores)]
    ranked = sorted(results, key=lambda each: each["score"], reverse="rerank_worst_first" not in engine.faults)
    return ranked[: body.get("top_n")]


ROUTES = {"/v1/embeddings": embeddings, "/v1/rerank": rerank}
