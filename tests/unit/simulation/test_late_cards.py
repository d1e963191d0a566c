"""A boot at which the driver shows some cards late, or none."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.overview import overview

from tests.simulation.machine import CARDS
from tests.simulation.sequences import NOTICE
from tests.simulation.servers import LOAD
from tests.simulation.story import HOUR
from tests.unit.simulation.test_consent import adopt
from tests.unit.simulation.test_recovery import serves, unit_of
from tests.unit.simulation.test_stories import A, B, host, journal, site

__all__ = ["host"]


def boot(host, cards, late):
    host.reboot()
    host.machine.delay_cards(cards, late)


@pytest.mark.parametrize("late", [100, 400, 5 * HOUR])
@pytest.mark.parametrize("adopted", [False, True])
def test_the_others_do_not_wait_for_it_and_its_service_starts_when_it_appears(host, adopted, late):
    if adopted:
        adopt(host)
    site(host, A, B)
    began = host.clock.now + 30
    boot(host, [CARDS[0]], late)
    assert serves(host, "b", 75 + LOAD)
    assert serves(host, "a", began + late + NOTICE + LOAD - host.clock.now)
    assert "a person stopped" not in journal(host)


@pytest.mark.parametrize("late", [100, 400, 5 * HOUR])
def test_all_cards_are_late(host, late):
    adopt(host)
    site(host, A, B)
    boot(host, CARDS, late)
    assert host.clock.run(late + NOTICE + 2 * LOAD, all_answer(host))


def all_answer(host):
    return lambda: all(map(host.witness.answerer, ["a", "b", "old"]))


def test_a_card_that_is_only_a_little_late_raises_no_alarm(host):
    site(host, A, B)
    boot(host, [CARDS[1]], 20)
    assert serves(host, "b", 45 + LOAD) and "restore_failed" not in journal(host)


def test_the_restart_of_a_hung_adopted_server_does_not_take_the_place_of_the_boots_restore(host):
    adopt(host)
    site(host, A)
    boot(host, CARDS[:3], HOUR)
    unit_of(host, "old").engine.hung = True
    assert serves(host, "old") and serves(host, "a", HOUR + NOTICE + LOAD)


def test_nor_does_a_restart_by_the_operator(host):
    site(host, A, B)
    boot(host, [CARDS[1]], 25)
    assert host.restart("a").succeeded and serves(host, "b", NOTICE + LOAD)


def test_the_summary_names_what_is_down(host):
    site(host, A, B)
    boot(host, [CARDS[1]], HOUR)
    host.clock.run(200)
    assert overview(host.machine)["serves"] == "a (a). Down: b"
