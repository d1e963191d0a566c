"""The speed gate's verdicts. None depends on how fast this machine is: the double can only be slower than its pace."""

import threading

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options, run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.speed import for_estimated_limit, regressions

from tests.doubles.engine_double.core import Refusal
from tests.doubles.engine_double.web import Handler
from tests.unit.proof.gates.rig import double, failures

SHAPE = {"runs": 1, "prompt_tokens": 512, "output_tokens": 16, "min_decode_tok_s": 0}
BEFORE = {"decode_tok_s": 70, "prefill_tok_s": 6000, "prompt_tokens": 4096, "ttft_s": 0.68}


@pytest.mark.parametrize(
    ("now", "fell"),
    [
        ({"decode_tok_s": 40}, ["decode_tok_s"]),
        ({"decode_tok_s": 62, "prefill_tok_s": 5200, "ttft_s": 0.79}, []),
        ({"decode_tok_s": 140}, []),
        ({"prefill_tok_s": 3000, "ttft_s": 1.37}, ["prefill_tok_s"]),
        ({"decode_tok_s": 40, "prompt_tokens": 32000}, []),
    ],
)
def test_a_fall_counts_and_noise_does_not(now, fell):
    assert [name for name, verdict in regressions({**BEFORE, **now}, BEFORE, 0.25).items() if verdict] == fell


def test_milliseconds_of_first_token_are_noise():
    fast = {**BEFORE, "prefill_tok_s": 400000, "ttft_s": 0.01}
    assert not any(regressions({**fast, "prefill_tok_s": 100000, "ttft_s": 0.04}, fast, 0.25).values())


def test_70_falling_to_40_fails_against_baseline_floor_and_bandwidth():
    with double("slow", pace=1 / 70, baseline={"decode_tok_s": 70}, bandwidth_limit=2000) as (target, _engine):
        result = run_gate("speed", target, {**SHAPE, "output_tokens": 32, "min_decode_tok_s": 65})
    assert set(failures(result)) == {"decode-regression", "decode-floor", "bandwidth-share"}
    assert result["metrics"]["bandwidth_share"] == pytest.approx(result["metrics"]["decode_tok_s"] / 2000, abs=1e-3)
    assert result["metrics"]["output_tokens"] == 32


@pytest.mark.parametrize(
    ("limit", "given", "failed"),
    [(900, {}, {"bandwidth-share"}), (4632, {}, set()), (4632, {"min_bandwidth_share": 0.02}, {"bandwidth-share"})],
)
def test_the_default_share_holds_only_where_bandwidth_can_set_the_pace(limit, given, failed):
    options = for_estimated_limit(check_options("speed", {**SHAPE, **given}), limit)
    with double(pace=1 / 40, bandwidth_limit=limit) as (target, _engine):
        result = run_gate("speed", target, options)
    assert set(failures(result)) == failed and result["metrics"]["bandwidth_share"] > 0


def test_a_late_first_token_fails_its_ceiling():
    with double("slow_prefill", pace=0.005) as (target, _engine):
        assert "first-token-ceiling" in failures(run_gate("speed", target, {**SHAPE, "max_ttft_s": 0.4}))


def test_a_buffered_stream_is_not_taken_for_a_fast_one():
    with double("stream_buffered", pace=0.01) as (target, _engine):
        result = run_gate("speed", target, {**SHAPE, "output_tokens": 32, "waive": {"measure": "It hides no floor."}})
    assert result["status"] == "failed"
    assert "buffered" in failures(result)["measure"]
    assert "decode_tok_s" not in result["metrics"]


LOAD = {**SHAPE, "concurrency": 4}


@pytest.fixture
def one_at_a_time(monkeypatch):
    """The double queues its callers, and turns away those beyond its `most`."""
    turn, answer = threading.Lock(), Handler._answer

    def queued(handler, api):
        if api.engine.counts["in_flight"] > getattr(api.engine, "most", 99):
            raise Refusal(503, "The request queue is full.")
        with turn:
            answer(handler, api)

    monkeypatch.setattr(Handler, "_answer", queued)


def test_a_load_is_as_wide_as_stated():
    with double(pace=0.02) as (target, engine):
        wide = run_gate("speed", target, {**LOAD, "min_total_tok_s": 1, "max_ttft_p95_s": 600})
    assert wide["passed"] and wide["metrics"]["concurrency"] == 4 <= engine.counts["most_in_flight"]
    assert {"measure-load", "throughput-floor", "loaded-first-token-ceiling"} < {case["name"] for case in wide["cases"]}


def test_an_engine_that_queues_its_callers_fails_under_load(one_at_a_time):
    """At this pace it makes at most 100 tok/s, however many ask."""
    before = {"total_tok_s": 400, "concurrency": 4}
    with double(pace=0.01, baseline=before) as (target, _engine):
        queued = run_gate("speed", target, {**LOAD, "min_total_tok_s": 150, "max_ttft_p95_s": 0.3})
    assert set(failures(queued)) == {"throughput-floor", "throughput-regression", "loaded-first-token-ceiling"}


def test_callers_that_are_turned_away_fail_the_load_even_when_that_case_is_waived(one_at_a_time):
    with double(pace=0.02) as (target, engine):
        engine.most = 2
        result = run_gate("speed", target, {**LOAD, "waive": {"measure-load": "It hides no floor."}})
    assert result["status"] == "failed" and "total_tok_s" not in result["metrics"]


def test_throughput_is_compared_only_at_the_same_concurrency():
    before = {**BEFORE, "total_tok_s": 900, "concurrency": 64}
    assert regressions({**before, "total_tok_s": 300}, before, 0.25)["total_tok_s"]
    assert "total_tok_s" not in regressions({**before, "total_tok_s": 300, "concurrency": 8}, before, 0.25)


def test_a_limit_on_a_load_needs_a_concurrency():
    with pytest.raises(HearthError, match="with concurrency"):
        check_options("speed", {"min_total_tok_s": 500})
