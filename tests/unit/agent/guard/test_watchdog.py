"""The watchdog's judgement of the engine double. molecule/recovery has the restart itself."""

import itertools
import time
from functools import partial
from urllib.parse import urlsplit

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard.watchdog import Watchdog
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import servers
from ansible_collections.hearth.sglang.plugins.module_utils.model.machine import Server

from tests.unit.agent.samples import machine_in, release
from tests.unit.proof.gates.rig import double


@pytest.fixture
def verdicts(monkeypatch, tmp_path):
    return partial(_verdicts, monkeypatch, tmp_path)


def _verdicts(monkeypatch, folder, faults, log=list, state="running"):
    monkeypatch.setattr(servers, "log", lambda *_: log())
    watchdog = Watchdog(machine_in(folder, watchdog_timeout=0.3 if faults else 60, watchdog_failures=2))
    with double(*faults) as (target, _engine):
        watched = release(port=urlsplit(target.url).port, key=target.api_key, served_name=target.model, args={})
        watched.checkpoints["model"]["path"] = None
        return [watchdog.judge(watched, Server(state, "first", time.time())) for _round in range(3)]


def test_a_dead_engine_is_restarted_but_not_on_one_probe(verdicts):
    first, second, _third = verdicts(["stop_generating"])
    assert first is None and "made no token" in second


def test_a_busy_engine_is_left_alone_though_its_probes_time_out(verdicts):
    batches = itertools.count()
    assert verdicts(["stop_generating"], lambda: [f"Prefill batch {next(batches)}"]) == [None] * 3


@pytest.mark.parametrize(
    ("faults", "state"),
    [([], "running"), (["unready", "stop_generating"], "running"), (["stop_generating"], "stopped")],
)
def test_a_working_loading_or_stopped_engine_is_left_alone(verdicts, faults, state):
    assert verdicts(faults, state=state) == [None] * 3
