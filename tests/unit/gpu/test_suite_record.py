"""The engine double, the estimates and the readers of logs, against what `make gpu` recorded on real cards."""

import json
import re
from itertools import groupby
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.progress import phase_in
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.diagnosis import Cause, diagnose
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache import allocation
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.share import Share

from tests.doubles.engine_contract import REQUESTS, ask, differences, host_hit
from tests.gpu import fidelity_figures
from tests.gpu.test_fidelity import HARMFUL
from tests.gpu.test_sharing import CHAT, EMBED, SHARES
from tests.unit.proof.client.test_contract import recorded
from tests.unit.proof.gates.rig import KEY, double
from tests.unit.sglang.fit.test_estimate import EARLY, H100, recipe

RECORDED = Path(__file__).parents[2] / "gpu/recorded"
STAGES, NEWEST = (json.loads((RECORDED / name).read_text())["stages"] for name in ("h100.json", "h200.json"))
on_both_cards = pytest.mark.parametrize("stages", [STAGES, NEWEST], ids=["0.5.11", "0.5.23"])
# The recipes that ran at full size, each without the flags that SGLang 0.5.11 lacks.
FULL_SIZE = {
    "qwen3.6-27b-mtp": {},
    "qwen3.8-27b-fp8": {"default-chat-template-kwargs": None, "mm-feature-transport": None},
}


def logged(stage, pattern):
    return float(re.search(pattern, "\n".join(STAGES[stage]["sizes"]))[1])


@on_both_cards
@pytest.mark.parametrize("name", REQUESTS)
def test_the_double_differs_only_where_the_version_that_it_imitates_does_on_a_cpu(stages, name):
    replies = stages["cache"]["replies"]
    with double() as (target, _engine):
        found = differences(ask(name, target.url, target.model, KEY), replies[name])
    assert set(found) <= set(differences(recorded(name), replies[name]))


@on_both_cards
def test_the_double_reports_a_hit_in_host_memory_as_sglang_does(stages):
    replies = stages["cache"]["replies"]
    with double() as (target, _engine):
        reply = host_hit(target.url, target.model, KEY)
    assert differences(reply, replies["host-hit"]) == []
    for each in (reply, replies["host-hit"]):
        assert json.loads(each["body"])["sglext"]["cached_tokens_details"]["host"] > 0


@on_both_cards
def test_the_phases_of_a_start_are_named_in_order(stages):
    log = stages["install"]["start_log"]
    phases = [phase for phase, _lines in groupby(phase_in(log[:end]) for end in range(len(log)))]
    first = ["setting up", "connecting its workers", "loading weights", "allocating the cache", "capturing graphs"]
    assert phases[:5] == first and phases[-1] == "warming up"
    assert allocation.host_pools(log) == [6]


@pytest.mark.parametrize("stage", ["rehearsal", "old-flags"])
def test_a_real_lack_of_memory_is_diagnosed(stage):
    assert diagnose(STAGES[stage]["rehearsal"]["log"]).cause is Cause.MEMORY


def test_the_estimate_has_the_fraction_that_sglang_chose_for_the_old_flags():
    result = recipe("qwen3.6-27b-mtp", H100, args={"max-running-requests": None, "mem-fraction-static": None})
    assert result["memory_fraction"] == pytest.approx(logged("old-flags", r"mem_fraction_static=(\S+)"), abs=0.006)


@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_estimate_has_the_pools_that_a_recipe_got(name):
    result, stage = recipe(name, H100, engine=EARLY, args=FULL_SIZE[name]), f"recipe-{name}"
    assert result["kv_tokens"] == pytest.approx(logged(stage, r"max_total_num_tokens=(\d+)"), rel=0.005)
    assert "error" not in [finding["level"] for finding in result["findings"]]


def test_the_estimate_has_the_pool_that_the_example_got():
    tokens = re.search(r"max_total_num_tokens=(\d+)", "\n".join(NEWEST["outages"]["sizes"]))[1]
    result = recipe("qwen3.8-27b-fp8", {**H100, "memory_total": 143_771 << 20}, engine={"version": "0.5.23"})
    assert result["kv_tokens"] == pytest.approx(int(tokens), rel=0.02)


@pytest.mark.parametrize(("name", "token_bytes", "weights"), [(CHAT, 40_960, 724e6), (EMBED, 9_216, 45e6)])
@pytest.mark.parametrize("stage", ["sharing", "sharing-order", "sharing-restart"])
def test_the_first_and_the_second_engine_on_a_card_each_got_their_share(stage, name, token_bytes, weights):
    wanted = Share.of(SHARES[name], {}).size([{**H100, "memory_used": 0}]).wanted
    assert STAGES[stage]["tokens"][name] * token_bytes + weights == pytest.approx(wanted, rel=0.01)


@pytest.mark.parametrize("part", HARMFUL)
def test_every_harmful_change_is_more_than_twice_beyond_todays_limit(part):
    runs = NEWEST[f"fidelity-harmful-{part}"]["unasked"]
    assert [name for name, run in runs.items() if fidelity_figures.share_of_limit(run) > 2] == HARMFUL[part]


@pytest.mark.parametrize("model", ["dense", "experts"])
def test_no_harmless_change_reaches_todays_limit(model):
    runs = [run for each in NEWEST[f"fidelity-harmless-{model}"]["harmless"].values() for run in each]
    assert len(runs) == 150 and not any(map(fidelity_figures.is_alarm, runs))
