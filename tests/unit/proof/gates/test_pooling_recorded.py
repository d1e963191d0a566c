"""The embedding and rerank gates, against what two MiniLM models said under real SGLang. `make pooling` records it."""

import gzip
import json

import pytest

from tests.doubles import engine_contract
from tests.pooling.replay import FIXTURE, MODEL, REQUESTS, fingerprint, judge
from tests.unit.proof.gates.rig import KEY, double, failures

RECORDING = json.loads(gzip.decompress(FIXTURE.read_bytes()))
UNKNOWN = {"status": 500, "type": "text/plain", "body": "This request has not met a real model."}
KINDS = pytest.mark.parametrize("kind", ["embedding", "rerank"])


def replay(run, kind):
    """A request that was sent several times gets its replies in order, and then the last one again."""
    left = {request: list(replies) for request, replies in RECORDING[run][kind].items()}

    def answer(path, body):
        replies = left.get(fingerprint(path, body), [UNKNOWN])
        return replies.pop(0) if replies[1:] else replies[0]

    return judge(kind, answer)


@KINDS
def test_a_real_model_passes_all_that_its_kind_is_asked(kind):
    results = replay(kind, kind)
    assert {name: result["status"] for name, result in results.items()} == dict.fromkeys(
        (kind, "health", "alive"), "passed"
    )


def test_a_real_encoder_with_a_prefix_cache_fails_and_is_told_the_flags():
    assert "disable-radix-cache" in failures(replay("embedding-with-cache", "embedding")["embedding"])["repeat"]


@pytest.mark.parametrize(("run", "kind"), [("embedding-with-cache", "rerank"), ("rerank", "embedding")])
def test_a_real_model_of_the_other_kind_fails(run, kind):
    assert "shape" in failures(replay(run, kind)[kind])


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in REQUESTS for name in REQUESTS[kind]])
def test_the_double_says_nothing_that_sglang_would_not(kind, name):
    with double(flags=("--is-embedding",)) as (target, _engine):
        reply = engine_contract.send(target.url, MODEL, KEY, *REQUESTS[kind][name])
    assert engine_contract.differences(reply, RECORDING[kind]["contract"][name]) == []
