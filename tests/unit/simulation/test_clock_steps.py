"""The wall clock steps, as it does when NTP corrects a host that booted with a wrong time."""

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.history import AFTERMATH

from tests.simulation.inventory import APPROVAL_EXPIRY
from tests.simulation.story import HOUR
from tests.unit.simulation.test_recovery import crash, serves, unit_of
from tests.unit.simulation.test_stories import A2, BESIDE, A, answerers, host, journal, pids, site

__all__ = ["host"]
either_way = pytest.mark.parametrize("step", [48 * HOUR, -48 * HOUR])


def interrupt_a_promotion(host):
    site(host, A2)
    host.interrupt(site(host, A._replace(version=3, trait="slow"), reach=("seconds", 30)), "kill")
    host.clock.run(600)


@either_way
@pytest.mark.parametrize("boots", [False, True])
def test_a_rollback_is_about_an_interrupted_promotion_for_an_hour_and_no_longer(host, step, boots):
    interrupt_a_promotion(host)
    host.clock.error += step
    if boots:
        host.reboot()
        host.clock.run(100)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a2"}
    host.clock.run(AFTERMATH)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


def test_a_later_boot_does_not_begin_that_hour_anew(host):
    interrupt_a_promotion(host)
    host.clock.run(AFTERMATH)
    host.reboot()
    host.clock.run(100)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


@either_way
def test_a_change_keeps_its_lease_and_its_approval_expires_on_time(host, step):
    command = site(host, BESIDE, approval="later", reach=("seconds", 10))
    host.clock.error += step
    assert host.let_run(command).reply["pending"]
    change = host.machine.disk.read_record(host.machine.layout.run / "change.json")
    assert all(0 <= each["seconds"] < 60 for each in change["attempt"]["steps"])
    host.clock.error += step
    host.clock.run(APPROVAL_EXPIRY - 10)
    assert answerers(host) == {"a": "a2"}
    host.clock.run(200)
    assert answerers(host) == {"a": "a0"}


def test_an_engine_that_is_loading_is_not_taken_for_one_that_has_had_its_time(host):
    site(host, A._replace(trait="slow"))
    host.machine.config = replace(host.machine.config, watchdog_interval=5, watchdog_failures=1)
    host.guard.restart()
    crash(host, "a")
    host.clock.run(20)
    host.clock.error += 48 * HOUR
    assert serves(host, "a", 100) and "made no token" not in journal(host)


def test_evidence_stays_in_order(host):
    disk, folder = host.machine.disk, host.machine.layout.evidence
    for version in (2, 3):
        before = disk.folders(folder)
        host.clock.error -= HOUR
        site(host, A._replace(version=version))
        assert disk.folders(folder)[:-1] == before


def test_an_engine_that_started_on_an_edited_unit_is_found_though_the_clock_stepped_back_between(host):
    unit = host.machine.layout.units / unit_of(host, "a").release.unit
    host.machine.disk.write(unit, host.machine.disk.read(unit) + b"# edited\n")
    host.clock.error -= HOUR
    crash(host, "a")
    host.clock.run(100)
    before = pids(host)
    assert site(host, A).succeeded and pids(host) != before
