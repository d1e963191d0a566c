"""The fidelity gate and the double, against SmolLM2 under real SGLang on a CPU. `make fidelity` records it."""

import gzip
import json

import pytest

from tests.doubles.engine_contract import differences
from tests.fidelity.replay import FIXTURE, SETS, judge, key_of
from tests.rig.cpu_engine import forward
from tests.unit.proof.gates.rig import double, failures

RUNS = json.loads(gzip.decompress(FIXTURE.read_bytes()))["runs"]
UNKNOWN = {"status": 500, "type": "text/plain", "body": "This request has not met a real model."}


def replay(name, number, earlier=()):
    run = RUNS[name][number]
    return judge(lambda path, body: run["replies"].get(key_of(path, body), UNKNOWN), run["seed"], earlier)


@pytest.mark.parametrize("number", range(SETS))
def test_a_harmless_change_passes_and_coarser_weights_fail(number):
    first, reference = replay("reference", number)
    assert first["passed"] and len(first["cases"]) == 2, first["msg"]
    harmless = replay("float32", number, [reference])[0]
    assert harmless["passed"] and len(harmless["cases"]) == 7, harmless["msg"]
    assert (
        "further from those of the reference" in failures(replay("coarser weights", number, [reference])[0])["prefill"]
    )


def outline(reply):
    """Which tokens have a figure, and whether a prefix came from the cache."""
    details = json.loads(reply["body"])["meta_info"]
    scored = [(figure is None, token, text) for figure, token, text in details.get("input_token_logprobs", [])]
    return scored, len(details.get("output_token_logprobs", [])), details["cached_tokens"]


def test_the_double_scores_the_tokens_that_sglang_does():
    asked = [(json.loads(key), reply) for key, reply in RUNS["reference"][0]["replies"].items() if "/generate" in key]
    assert len(asked) == 10
    with double() as (target, engine):
        engine.settings["api_key"] = None
        for number, ((path, body), real) in enumerate(asked):
            follows = json.loads(real["body"])["meta_info"]["cached_tokens"] and "logprob_start_len" in body
            body["extra_key"] = f"contract-{number - bool(follows)}"
            ours = forward(int(target.url.rpartition(":")[2]), path, json.dumps(body))
            assert differences(ours, real) == []
            compared = 3 if "logprob_start_len" in body else 2  # two replies at once may share their prompts' start
            assert outline(ours)[:compared] == outline(real)[:compared]
