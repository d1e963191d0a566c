"""Standby on the simulated host, and its promises failing when the code that keeps them is broken."""

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import standby as guard_standby
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions import standby
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import checks, routing
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import sleepers

from tests.simulation.ending import converge
from tests.simulation.inventory import APPROVAL_EXPIRY, Service
from tests.simulation.sequences import Host
from tests.simulation.servers import GB, LOAD, WEIGHTS
from tests.simulation.story import Story
from tests.unit.simulation.test_stories import answerers, journal, pids, site

A = Service("a", (0,), ("a",), memory=10, standby="weights")
A2 = A._replace(version=2)


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    assert site(story, A).succeeded
    yield story
    story.end()
    assert story.witness.broken == []


def engine(host, served_name):
    return next(each for each in host.machine.servers.engines() if each.release.served_name == served_name)


def broken(host):
    found, host.witness.broken = {kind for kind, _detail in host.witness.broken}, []
    return found


@pytest.mark.parametrize(
    ("new", "copy", "offloaded"),
    [(A2, WEIGHTS, 3), (A2._replace(standby="pool"), 0, 1), (A2._replace(cards=(1,)), 0, 0)],
)
def test_a_rollback_wakes_the_same_process_and_stops_what_it_leaves(host, new, copy, offloaded):
    old = engine(host, "a0")
    site(host, new)
    assert (old.copy, len(old.offloaded), answerers(host)) == (copy, offloaded, {"a": "a2"})
    assert not site(host, new).reply and old in host.machine.servers.engines()
    began, command = host.clock.now, host.roll_back()
    assert (answerers(host), pids(host), command.refused) == ({"a": "a0"}, {"a0": old.pid}, set())
    assert host.clock.now - began < LOAD


@pytest.mark.parametrize("trait", ["wrong", "crashes", "hangs", "fails_routed", ""])
def test_a_failed_or_unapproved_promotion_wakes_it(host, trait):
    before = pids(host)
    site(host, A2._replace(trait=trait), approval="later")
    host.clock.run(0 if trait else APPROVAL_EXPIRY + 200)
    assert (answerers(host), pids(host)) == ({"a": "a0"}, before)


@pytest.mark.parametrize("flaw", ["frees_nothing", "sleep_stalls", "wake_dies", "wake_stalls", "wakes_dumb"])
def test_a_bad_sleep_or_wake_ends_in_a_cold_start(host, flaw):
    old = engine(host, "a0")
    old.flaw = flaw
    assert site(host, A2).succeeded and ("a0" in pids(host)) == ("wake" in flaw)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"} and pids(host)["a0"] != old.pid


@pytest.mark.parametrize("effects", range(8, 24))
def test_an_interrupted_sleep_that_freed_nothing_is_never_routed(host, effects):
    engine(host, "a0").flaw = "frees_nothing"
    host.services = {"a": A2}
    host.site(("effects", effects))
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}
    assert not engine(host, "a0").offloaded


def test_a_release_that_is_still_busy_is_stopped_instead(host):
    engine(host, "a0").streams.append(host.clock.now + 10**4)
    assert site(host, A2).succeeded and list(pids(host)) == ["a2"]


def test_a_sleeper_that_crashes_is_not_started_onto_the_card(host):
    site(host, A2)
    host.machine.servers.crash(host.machine.servers.unit(engine(host, "a0").release))
    assert not host.clock.run(200, lambda: "a0" in pids(host))
    assert "has died" in journal(host) and sleepers.load(host.machine) == {}


def test_a_sleeper_ends_when_the_host_needs_its_memory(host):
    site(host, A2)
    host.machine.taken_memory = host.machine.memory().available - GB
    host.clock.run(200)
    assert (answerers(host), list(pids(host))) == ({"a": "a2"}, ["a2"])


def test_a_sleeper_yields_its_memory_to_a_new_service(host):
    site(host, A2)
    assert site(host, A2, Service("b", (1,), ("b",), memory=80)).succeeded
    assert sorted(pids(host)) == ["a2", "b0"]


def test_an_option_holds_callers_through_a_cold_start(host):
    host.machine.config = replace(host.machine.config, hold_cold_starts=True)
    site(host, A2._replace(standby=""))
    assert not host.roll_back().refused


def test_the_witness_sees_a_probe_of_a_sleeper(host):
    site(host, A2)
    assert not host.machine.engines.is_ready(engine(host, "a0").release)
    assert broken(host) == {"an engine was killed by a request while it slept"}


def test_the_witness_sees_a_sleeper_routed_without_a_completion(host, monkeypatch):
    site(host, A2)
    monkeypatch.setattr(standby, "wake", lambda *_: [])
    monkeypatch.setattr(checks, "liveness", lambda *_: [])
    host.roll_back(reach=("seconds", 10))
    assert broken(host) >= {"a sleeper was routed", "unproven: routed before it answered"}


def test_the_witness_sees_a_sleep_while_busy(host, monkeypatch):
    old = engine(host, "a0")
    old.streams.append(host.clock.now + 10**4)
    monkeypatch.setattr(standby, "_fall_asleep", lambda machine, release, _: machine.engines.sleep(release, ["x"], 9))
    site(host, A2)
    assert broken(host) == {"an engine was killed by a sleep while it was busy"}


def test_the_witness_sees_refused_callers_and_a_needless_cold_start(host, monkeypatch):
    site(host, A2)
    monkeypatch.setattr(routing, "awaited", lambda *_: [])
    monkeypatch.setattr(sleepers.Sleeper, "is_intact", lambda *_: False)
    host.roll_back()
    assert broken(host) == {"a sleeper was started cold", "callers were refused on the way to a wake"}


def test_the_witness_sees_a_standby_that_never_ends(host, monkeypatch):
    monkeypatch.setattr(guard_standby, "tick", lambda _machine: None)
    site(host, A2)
    converge(host)
    assert broken(host) == {"a standby did not end"}


def test_changes_that_follow_each_other_with_no_pause_still_end_a_standby_in_time():
    host = Host()
    host.set_up(past=3)
    for _ in range(6):
        host.compare(answer=None, cards="free", downtime=True, how=None, name="a", pause=0, reach=None, trait="")
    host.teardown()  # the witness raises if the sleeper outstayed its time
