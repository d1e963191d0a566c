"""A release whose folder has been saved over comes back and serves, and whatever brought it back fails."""

import pytest

from tests.unit.simulation.test_recovery import crash, serves
from tests.unit.simulation.test_stories import A, answerers, host, journal, pids, site

__all__ = ["host"]
MINE = A._replace(version=1, folder="/srv/mine")
UNPROVEN = "NOT PROVEN: a's model folder, /srv/mine, has changed since it was proven"


def save(host, edition):
    host.machine.checkpoints.editions[MINE.folder] = edition


def fails_and_serves(host, command):
    return UNPROVEN in str(host.let_run(command).error) and answerers(host) == {"a": "a1"}


@pytest.mark.parametrize("how", ["rollback", "host_rollback"])
def test_a_rollback_fails_and_so_does_the_next(host, how):
    site(host, MINE)
    save(host, 1)
    assert site(host, MINE._replace(version=2)).succeeded
    assert fails_and_serves(host, host.begin(how, None, None)) and host.memory.number == 2
    assert fails_and_serves(host, host.begin(how, None, None))
    assert host.witness.is_calm()


def test_a_restart_is_refused_while_the_proven_weights_are_only_in_the_engine(host):
    site(host, MINE)
    save(host, 1)
    before = pids(host)
    assert "A restart would load other weights" in str(host.restart("a").error) and pids(host) == before
    save(host, 0)
    assert host.restart("a").succeeded


def test_the_way_back_from_a_failed_promotion_says_so_too(host):
    site(host, MINE)
    save(host, 1)
    assert fails_and_serves(host, site(host, MINE._replace(version=2, trait="wrong")))


def test_the_guard_says_so_once_after_a_boot(host):
    site(host, MINE)
    save(host, 1)
    host.reboot()
    host.clock.run(2000)
    assert answerers(host) == {"a": "a1"} and journal(host).count(UNPROVEN) == 1


def test_a_release_that_stayed_loaded_still_has_the_proven_weights(host):
    site(host, MINE)
    save(host, 1)
    site(host, MINE._replace(version=2, cards=(2,)), approval="later")
    assert host.roll_back().succeeded and answerers(host) == {"a": "a1"}


def test_site_yml_restarts_an_engine_whose_folder_was_put_back_under_it(host):
    site(host, MINE)
    save(host, 1)
    crash(host, "a")
    host.clock.run(100)
    assert serves(host, "a")
    save(host, 0)
    assert site(host, MINE).took_down == {"a"} and site(host, MINE).reply is None
