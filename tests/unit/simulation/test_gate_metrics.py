"""hearth_gate_passed is about the release that serves now."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import monitoring
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases

from tests.unit.simulation.test_ledger import Host

GREEN, SLOW = {"health": True, "speed": True}, {"health": True, "speed": False}


@pytest.fixture
def host(monkeypatch):
    host = Host(monkeypatch)
    assert not host.deploy(700, page_size=1)
    yield host
    host.story.end()


def shown(host):
    rows = host.machine.router.metrics["gates"]
    return {row["gate"]: row["passed"] for row in rows if row["gate"] != "alive" or not row["passed"]}


def verify(host, tok_s):
    host.speed["decode_tok_s"] = tok_s
    return host.ask(protocol.Verify([]))["failures"]


def test_a_failed_verify_shows_until_that_gate_passes(host):
    assert shown(host) == GREEN and host.machine.router.metrics["aliases"] == ["a"]
    assert verify(host, 100) and shown(host) == SLOW
    host.story.reboot()
    host.story.clock.run(600)
    assert shown(host) == SLOW
    assert not verify(host, 700) and shown(host) == GREEN


@pytest.mark.parametrize("candidate", [{"page_size": 64}, {"page_size": 1, "gate": {"tolerance": 0.01}}])
def test_a_refused_change_leaves_the_results_as_they_were(host, candidate):
    before = host.machine.router.metrics
    assert "slower" in host.deploy(100, **candidate)
    assert host.machine.router.metrics == before


def test_the_results_follow_the_release_through_a_change_and_a_rollback(host):
    assert verify(host, 100)
    assert not host.deploy(700, page_size=64)
    assert shown(host) == GREEN
    assert host.story.roll_back().succeeded
    assert shown(host) == SLOW


def test_a_gate_that_is_skipped_from_now_on_has_no_result(host):
    assert not host.deploy(700, page_size=1, gate={"skip": "The card is shared."})
    assert shown(host) == {"health": True}


def test_a_verify_that_finds_the_engine_stopped_is_not_green(host):
    (release,) = load_releases(host.machine).values()
    host.story.clock.spawn("stopping", lambda: host.machine.servers.stop(release, 30))
    host.story.clock.run(60)
    assert verify(host, 700) and shown(host) == {**GREEN, "alive": False}
    assert host.story.restart("a").succeeded
    assert shown(host) == GREEN


def test_results_that_were_kept_by_service_are_those_of_its_release(host):
    row = {"service": "a", "gate": "speed", "passed": False, "time": 5}
    rows = {"a speed": row, "gone speed": {**row, "service": "gone"}}
    host.machine.disk.write_record(host.machine.layout.state / "last-gates.json", {"gates": rows})
    monitoring.publish(host.machine, load_state(host.machine).current)
    assert shown(host) == {"speed": False}
