"""The gates of embedding and rerank services, against replies that come from a real engine, live or recorded."""

import hashlib
import json
from unittest import mock

from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import pooling, probe
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.unit.proof.gates.rig import relaying
from tools.checkout import ROOT

FIXTURE = ROOT / "tests/fixtures/gates/minilm.json.gz"
MODEL, PATH = "minilm", "/models/minilm"
TEXTS = ["Cats are pets.", "Paris is the capital of France."]
# For each recorded engine, the kinds that it is taken for. A wrong one comes last, since it may kill the engine.
KINDS_ASKED = {
    "embedding": ("embedding",),
    "embedding-with-cache": ("embedding", "rerank"),
    "rerank": ("rerank", "embedding"),
}
# What the double is held to.
REQUESTS = {
    "embedding": {
        "one": ("/v1/embeddings", {"input": TEXTS[0]}),
        "many": ("/v1/embeddings", {"input": TEXTS}),
        "base64": ("/v1/embeddings", {"input": TEXTS, "encoding_format": "base64"}),
        "empty": ("/v1/embeddings", {"input": ""}),
    },
    "rerank": {
        "many": ("/v1/rerank", {"query": pooling.QUERY, "documents": TEXTS}),
        "top": ("/v1/rerank", {"query": pooling.QUERY, "documents": TEXTS, "top_n": 1}),
        "empty": ("/v1/rerank", {"query": pooling.QUERY, "documents": []}),
    },
}


def fingerprint(path, body):
    return (
        f"{path} {hashlib.sha256(json.dumps(json.loads(body), sort_keys=True).encode()).hexdigest()[:12]}"
        if body
        else path
    )


def judge(kind, answer):
    """What a service of this kind goes through, by gate. `answer(path, body)` gives a `status`, `type` and `body`."""
    with relaying(answer) as url, mock.patch.object(pooling.secrets, "token_hex", lambda _size: "5eed42"):
        target = Target(url, MODEL, kind=kind, model_path=PATH)
        results = {
            kind: run_gate(kind, target, {"timeout": 600}),
            "health": run_gate("health", target, {"timeout": 600}),
        }
        return {**results, "alive": probe.alive(target, 600)}
