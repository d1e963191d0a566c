"""gpu_share in the inventory, in the sums and in the fit estimate."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import Identity
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.share import Share, usable
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

from tests.simulation.machine import LLAMA

GB = 10**9


def services(*entries, **variables):
    listed = [{"name": f"s{n}", "model": "org/name", "gpus": [0], **keys} for n, keys in enumerate(entries)]
    return resolve({"sglang_services": listed, **variables})["services"]


def cards(*used):
    return [{"memory_total": 80 * GB, "memory_used": each * GB} for each in used]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        *(([{"gpu_share": bad}], "above 0 and up to 1") for bad in (0, -0.1, 1.5, 50, "50%", True, [0.5], "nan")),
        ([{"gpu_share": 0.5}, {}], "give each a gpu_share"),
        ([{"gpu_share": 1}, {"gpu_share": 0.1}], "gpu_share below 1"),
        ([{"gpu_share": 0.4}] * 3, "GPU 0 add up to more than 1: s0 0.4, s1 0.4, s2 0.4"),
        ([{"gpu_share": 0.6, "gpus": "all"}, {"gpu_share": 0.5, "gpus": [1]}], "GPU 1 add up"),
        ([{"gpu_share": 0.6, "gpus": "all"}] * 2, "each GPU add up"),
        ([{"gpu_share": 0.5, "gpus": [], "device": "cpu"}], "runs on the CPU"),
    ],
)
def test_what_cannot_work_is_refused(entries, cause):
    with pytest.raises(HearthError, match=cause):
        services(*entries)


def test_shares_may_fill_each_card_and_a_parked_one_counts_for_nothing():
    wide, parked = {"gpu_share": 0.1, "gpus": [0, 1]}, {"gpu_share": 0.9, "state": "stopped"}
    found = services(wide, {"gpu_share": 0.2}, {"gpu_share": "0.7"}, {"gpu_share": 0.9, "gpus": [1]}, parked)
    assert [each["gpu_share"] for each in found] == [0.1, 0.2, 0.7, 0.9, 0.9]
    with pytest.raises(HearthError, match="also belongs to sglang_idle_gpus"):
        services(wide, sglang_idle_gpus=[1])


def test_only_its_own_share_names_a_release():
    def name(*entries):
        return Identity.of(services(*entries)[0], ["GPU-0"], "build", {}, None).id

    assert name({}) == name({"gpu_share": 1}) != name({"gpu_share": 0.5}) != name({"gpu_share": 0.4})
    assert name({"gpu_share": 0.5}) == name({"gpu_share": 0.5}, {"gpu_share": 0.2})


@pytest.mark.parametrize("used", [(0,), (30,), (56,), (10, 40)])
def test_the_fraction_gives_the_same_bytes_however_full_the_fullest_card_is(used):
    sizing, several = Share(0.3, 0.8).size(cards(*used)), len(used) > 1
    assert sizing.granted == sizing.wanted == int(0.8 * usable(80 * GB, several, 0.3))
    assert sizing.fraction * usable(80 * GB, several, used=max(used) * GB) == pytest.approx(sizing.wanted)


def test_no_replica_exceeds_its_share_on_the_emptier_card():
    sizing = Share.of(0.3, {"dp-size": 2}).size(cards(10, 40))
    assert sizing.fraction * usable(80 * GB, True, used=10 * GB) == pytest.approx(sizing.wanted)


def test_beside_an_overrun_it_keeps_half_of_its_working_memory():
    sizing = Share.of(0.3, {"mem-fraction-static": 0.7}).size(cards(70))
    assert sizing.fraction == 0.85 and 0 < sizing.granted < sizing.wanted


def fit(config=LLAMA, **keys):
    described = {"config": config, "quantization_config": None, "files": [{"path": "a.safetensors", "size": 16 * GB}]}
    return estimate(services(keys)[0], described, [{"memory_total": 80 * GB, "compute_capability": "9.0"}])


@pytest.mark.parametrize("args", [{}, {"mem-fraction-static": 0.9}])
def test_the_estimate_divides_the_bytes_that_a_start_asks_for(args):
    found = fit(gpu_share=0.5, args=args)
    wanted = Share.of(0.5, args).size(cards(0)).wanted
    assert found["weights_per_gpu"] + found["kv_pool_bytes"] == pytest.approx(wanted, rel=0.001)
    assert not found["findings"] and "a gpu_share of 0.5" in "".join(found["lines"])


@pytest.mark.parametrize("config", [LLAMA, {"architectures": ["Unheard"]}])
def test_a_share_that_cannot_hold_the_weights_is_refused(config):
    (refusal,) = [each for each in fit(config, gpu_share=0.2)["findings"] if each["level"] == "error"]
    assert refusal["code"] == "fit-weights" and "Raise gpu_share" in refusal["message"]
