"""A stopped service keeps its files, and claims nothing."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import AdoptedServer
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

from tests.simulation.inventory import Service, legacy_spec
from tests.simulation.machine import CARDS
from tests.simulation.servers import LOAD
from tests.simulation.story import Story
from tests.unit.simulation.test_stories import answerers, pids, site

A, B = Service("a", (0,), ("llm",), memory=70), Service("b", (0,), ("b", "llm"), memory=70)


def parked(service):
    return service._replace(state="stopped")


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    yield story
    story.end()
    assert story.witness.broken == []


def test_only_started_services_need_cards_and_aliases_of_their_own():
    def both(state, **keys):
        one = {"model": "org/model", "aliases": ["llm"], **keys}
        return resolve({"sglang_services": [{"name": "a", **one}, {"name": "b", "state": state, **one}]})

    assert len(both("stopped")["services"]) == len(both("stopped", gpus=[0])["services"]) == 2
    with pytest.raises(HearthError, match=r"(?s)(?=.*dp-size)(?=.*one owner, or park one)"):
        both("started", gpus=[0])


def test_two_models_swap_on_one_card_and_prune_takes_neither(host):
    assert site(host, A, parked(B)).succeeded and answerers(host) == {"llm": "a0", "b": None}
    files = set(host.machine.checkpoints.present)
    assert site(host, parked(A), B).succeeded and answerers(host) == {"llm": "b0", "b": "b0"}
    assert not site(host, parked(A), B).reply
    assert host.let_run(host.begin("prune", 1)).succeeded and host.machine.checkpoints.present == files
    assert host.roll_back().succeeded and (answerers(host), list(pids(host))) == ({"llm": "a0", "b": None}, ["a0"])


def test_a_service_whose_card_is_lost_can_be_parked(host):
    site(host, A)
    host.machine.lost_cards.add(CARDS[0])
    other = B._replace(cards=(1,))
    assert not site(host, A._replace(aliases=("a",), memory=1), other).succeeded
    assert site(host, parked(A), other).succeeded and answerers(host) == {"llm": "b0", "b": "b0"}


def test_it_neither_stops_an_adopted_server_nor_brings_one_back(host):
    server, servers = AdoptedServer.of(legacy_spec(), CARDS[3:]), host.machine.servers
    servers.foreign.add(server.unit)
    servers.start(server, 1)
    host.clock.run(LOAD + 1)
    host.adopt, successor = True, Service("a", (3,), ("old",))
    assert site(host, parked(successor)).succeeded and answerers(host) == {"old": "old"}
    assert site(host, successor).succeeded and answerers(host) == {"old": "a0"}
    assert site(host, parked(successor)).succeeded and (answerers(host), pids(host)) == ({"old": None}, {})


def test_prune_spares_what_was_fetched_on_purpose_unless_told_otherwise(host):
    site(host, A)
    store = host.machine.checkpoints
    store.present |= {"/store/wanted", "/store/abandoned"}
    store.kept.add("/store/wanted")
    assert "promote_prune_fetched" in host.let_run(host.begin("prune", 2)).reply["lines"][-1]
    assert "/store/wanted" in store.present and "/store/abandoned" not in store.present
    host.let_run(host.begin("prune", 2, True))
    assert "/store/wanted" not in store.present and len(store.present) == 1
