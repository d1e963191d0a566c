"""The host by itself: engines that keep crashing or hang, engines that a person stopped, and starts side by side."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.simulation.inventory import Service
from tests.simulation.machine import CARDS, GB
from tests.simulation.servers import LOAD, SLOW_LOAD
from tests.simulation.story import HOUR
from tests.unit.simulation.test_stories import A, B, answerers, host, journal, pids, site

__all__ = ["host"]
C = Service("c", (2,), ("c",))


def unit_of(host, service):
    return host.machine.servers.unit(host.witness.releases[host.memory.committed[service][0]])


def crash(host, service, *then):
    unit_of(host, service).mishaps = list(then)
    host.machine.servers.crash(unit_of(host, service))


def serves(host, alias, seconds=HOUR):
    return host.clock.run(seconds, lambda: host.witness.answerer(alias))


def times_of(host, text):
    return [when for when, line in host.machine.journal if line.startswith(text)]


def test_a_crash_loop_is_tried_for_ever_with_a_growing_pause_and_is_shown_as_down(host):
    crash(host, "a", *["crashes"] * 10_000)
    host.clock.run(3 * HOUR)
    pauses = [later - earlier for earlier, later in pairwise(times_of(host, "Part of the committed"))]
    assert pauses[0] < 60 and all(600 <= pause < 750 for pause in pauses[-5:])
    assert journal(host).count("gave_up: ") == 1 and journal(host).count("restore_failed: ") < 8
    assert len(host.machine.disk.folders(host.machine.layout.evidence)) < 9
    status = host.let_run(host.begin("status")).reply
    assert host.machine.router.routes == {"a": None} and "  a -> down" in status["lines"]
    unit_of(host, "a").mishaps.clear()
    assert serves(host, "a", 750) and host.clock.run(5, lambda: "restored: " in journal(host))


def test_an_engine_that_comes_back_only_to_crash_again_gets_longer_pauses_too(host):
    for _relapse in range(4):
        crash(host, "a", *["crashes"] * 4)
        assert serves(host, "a")
        host.clock.run(5)
    pauses = [b - a for a, b in zip(times_of(host, "gave_up"), times_of(host, "Part of the committed"), strict=True)]
    assert len(pauses) == 4 and pauses[0] < 40 and pauses[-1] >= 80


def test_an_alias_is_down_while_its_engine_loads_again_and_is_routed_when_that_answers(host):
    site(host, A._replace(version=2, trait="slow"))
    crash(host, "a")
    host.clock.run(SLOW_LOAD - 5)
    assert host.machine.router.routes == {"a": None}
    assert serves(host, "a", 45) and unit_of(host, "a").restarts == 1


@pytest.mark.parametrize("hangs", [1, 3])
def test_a_restart_that_hangs_is_ended_by_the_stall_timeout(host, hangs):
    crash(host, "a", *["hangs"] * hangs)
    assert serves(host, "a", 300 * hangs) and "is stuck while starting" in journal(host)


def test_an_engine_that_hangs_before_the_watchdog_first_looks_is_restarted(host):
    unit_of(host, "a").engine.hung = True
    assert serves(host, "a", 500) and "made no token" in journal(host)


def test_a_run_that_finds_a_hung_start_begins_it_anew(host):
    host.machine.config = replace(host.machine.config, watchdog_interval=0)
    host.guard.restart()
    crash(host, "a", "hangs")
    host.clock.run(5)
    host.machine.router.profile = None
    assert host.let_run(host.begin("host_restore")).succeeded and answerers(host) == {"a": "a0"}


@pytest.mark.parametrize("then", [("crashes",) * 12, ("hangs",)])
def test_mending_one_engine_does_not_start_another_that_a_person_stopped(host, then):
    site(host, A, B)
    host.machine.servers.stop(unit_of(host, "b").release, 120)
    crash(host, "a", *then)
    assert serves(host, "a")
    host.clock.run(HOUR)
    assert list(pids(host)) == ["a0"]


def test_a_person_can_stop_an_engine_that_the_guard_is_trying(host):
    crash(host, "a", *["crashes"] * 10_000)
    assert host.clock.run(HOUR, lambda: "restore_failed" in journal(host))
    host.machine.servers.stop(unit_of(host, "a").release, 120)
    unit_of(host, "a").mishaps.clear()
    assert not serves(host, "a") and "restored: " not in journal(host)


def test_a_lost_route_table_is_written_again(host):
    before, host.machine.router.profile = pids(host), None
    assert serves(host, "a", 100) and pids(host) == before


def test_at_a_boot_each_alias_waits_only_for_its_own_engine(host):
    site(host, A._replace(version=2, trait="slow"), B, C)
    host.reboot()
    assert serves(host, "c", LOAD + 5) and serves(host, "b", 1)
    assert answerers(host) == {"a": None, "b": "b0", "c": "c0"}
    assert serves(host, "a", SLOW_LOAD - LOAD + 5)


@pytest.mark.parametrize("fault", ["held card", "hangs", "crashes"])
def test_one_service_that_cannot_start_delays_no_other(host, fault):
    site(host, A, B)
    host.machine.taken_cards.update(CARDS[:1] if fault == "held card" else ())
    unit_of(host, "a").mishaps = [fault]
    host.reboot()
    assert serves(host, "b", LOAD + 5)
    host.machine.repair()
    assert serves(host, "a")


def test_a_rollback_loads_its_services_side_by_side(host):
    site(host, A, B)
    site(host, A._replace(version=2), B._replace(version=2))
    began = host.clock.now
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0", "b": "b0"}
    assert host.clock.now - began < 2 * LOAD


def test_a_service_for_which_memory_is_short_starts_after_the_others(host):
    site(host, A, B, C)
    host.machine.taken_memory = 20 * GB
    host.reboot()
    host.clock.run(LOAD)
    assert [unit_of(host, name).state for name in "abc"] == ["running", "running", "stopped"]


@pytest.mark.parametrize("then", [[], ["crashes"]])
def test_site_waits_for_an_engine_that_systemd_has_just_started_again(host, then):
    """The guard has yet to look, so the dead process's route is still there."""
    crash(host, "a", *then)
    host.clock.run(10, host.machine.servers.engines)
    assert host.machine.router.routes["a"] and answerers(host) == {"a": None}
    command = site(host, A)
    assert command.succeeded, command.error
    assert answerers(host) == {"a": "a0"}


def test_site_leaves_alone_a_restarted_engine_that_no_guard_has_seen_ready(host):
    for thread in host.guard.threads:
        host.clock.kill(thread)
    crash(host, "a")
    host.clock.run(HOUR)
    command = site(host, A)
    assert command.succeeded and command.reply is None and answerers(host) == {"a": "a0"}
