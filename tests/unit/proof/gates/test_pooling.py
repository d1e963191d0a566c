"""Every probe follows the kind. The gates' own faults are in test_faults.py."""

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard.watchdog import Watchdog
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import probe
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.checks import direct_target
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases, save_release

from tests.unit.agent.samples import machine_in, release
from tests.unit.proof.gates.rig import KEY, double, failures

KINDS = pytest.mark.parametrize("kind", ["embedding", "rerank"])
POOLING = ("--is-embedding",)


@KINDS
def test_liveness_and_health_ask_what_the_engine_can_answer(kind):
    with double(flags=POOLING, kind=kind, model_path="/models/demo") as (target, _engine):
        assert probe.alive(target, 30)["passed"] and run_gate("health", target)["passed"]
        assert "set `kind`" in failures(probe.alive(replace(target, kind="chat"), 30))["identity"]


@KINDS
@pytest.mark.parametrize(("fault", "case"), [("pooling_senseless", "known-answer"), ("crosstalk", "burst")])
def test_health_fails_wrong_results(kind, fault, case):
    with double(fault, flags=POOLING, kind=kind) as (target, _engine):
        assert case in failures(run_gate("health", target))


@KINDS
def test_the_watchdog_spares_a_sound_engine_and_not_a_broken_one(tmp_path, kind):
    with double(flags=POOLING) as (target, engine):
        port = int(target.url.rpartition(":")[2])
        live = release(
            kind=kind, port=port, key=KEY, served_name="demo", checkpoints={"model": {"path": "/models/demo"}}
        )
        watchdog = Watchdog(machine_in(tmp_path))
        assert watchdog.answers_or_is_busy(live)
        engine.faults = frozenset({"pooling_nan"})
        assert not watchdog.answers_or_is_busy(live)


def test_a_release_that_was_stored_without_a_kind_has_the_one_that_its_flags_imply(tmp_path):
    machine, old = machine_in(tmp_path), release(args={"is-embedding": True}, files={})
    save_release(machine, old)
    path = machine.layout.releases / old.id / "release.json"
    record = machine.disk.read_record(path)
    del record["kind"]
    machine.disk.write_record(path, {**record, "format": 1})
    assert direct_target(machine, load_releases(machine)[old.id]).kind == "embedding"


def test_declared_dimensions_and_own_rankings_are_judged():
    right = {"name": "right", "query": "red fox", "best": "the red fox", "others": ["blue whale"]}
    wrong = {**right, "name": "wrong", "query": "blue whale"}
    with double(flags=POOLING) as (target, _engine):
        result = run_gate("embedding", target, {"dimensions": 1024, "cases": [right, wrong]})
    assert set(failures(result)) == {"shape", "wrong"} and result["metrics"] == {"dimensions": 384}
