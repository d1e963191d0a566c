"""An alias that is live is not taken away unless the operator accepts the outage."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model import release as model
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import AdoptedServer

from tests.simulation.inventory import legacy_spec
from tests.simulation.machine import CARDS
from tests.simulation.servers import LOAD
from tests.simulation.story import HOUR
from tests.unit.simulation.test_recovery import crash, unit_of
from tests.unit.simulation.test_stories import A, B, answerers, host, site

__all__ = ["host"]
GONE, PARKED = "b will no longer be served", "b will be down for as long as its service is parked"


def unasked(host, *services, **options):
    return site(host, *services, allow_downtime=False, **options)


def adopt(host):
    server, servers = AdoptedServer.of(legacy_spec(), CARDS[3:]), host.machine.servers
    servers.foreign.add(server.unit)
    servers.set_boot_policy(server, "enabled")
    servers.start(server, 1)
    host.clock.run(LOAD + 1)
    host.adopt = True


@pytest.mark.parametrize(
    ("services", "notice"),
    [
        ([A], GONE),
        ([A._replace(allow_downtime=True)], GONE),
        ([A, B._replace(aliases=("renamed",))], GONE),
        ([A, B._replace(state="stopped")], PARKED),
    ],
    ids=["removed", "removed beside another's consent", "renamed", "parked"],
)
def test_it_is_announced_and_needs_consent(host, services, notice):
    site(host, A, B)
    refused = unasked(host, *services)
    assert notice in str(refused.error) and "allow_downtime=true" in str(refused.error)
    assert refused.proposal.outage_notices() == {"b": notice}
    assert answerers(host) == {"a": "a0", "b": "b0"}
    assert site(host, *services).succeeded and not answerers(host).get("b")


@pytest.mark.parametrize("adopted_before", [True, False])
def test_so_does_an_adopted_server_that_loses_its_card(host, adopted_before):
    adopt(host)
    if adopted_before:
        assert unasked(host, A).succeeded
    assert "old will no longer be served" in str(unasked(host, A, B._replace(cards=(3,))).error)


def test_so_does_an_adopted_server_that_the_inventory_has_dropped(host):
    adopt(host)
    site(host, A)
    host.adopt = False
    assert "old will no longer be served" in str(unasked(host, A).error)
    assert answerers(host)["old"] == "old"


def test_so_does_a_service_that_is_loading_after_a_boot(host):
    site(host, A, B)
    host.reboot()
    host.clock.run(5)
    assert answerers(host) == {"a": None, "b": None}
    assert GONE in str(unasked(host, A).error)


def test_a_service_can_consent_to_being_parked(host):
    site(host, A, B)
    assert unasked(host, A, B._replace(state="stopped", allow_downtime=True)).succeeded


def test_an_alias_that_moves_is_no_outage(host):
    site(host, A, B)
    moved = unasked(host, A._replace(aliases=("a", "b")))
    assert moved.succeeded and not moved.took_down and answerers(host) == {"a": "a0", "b": "a0"}


@pytest.mark.parametrize("how", ["stopped by hand", "keeps failing"])
def test_nor_is_a_service_that_is_down(host, how):
    site(host, A, B)
    if how == "stopped by hand":
        host.machine.servers.stop(unit_of(host, "b").release, 120)
    else:
        crash(host, "b", *["crashes"] * 1000)
        host.clock.run(HOUR)
    assert unasked(host, A, B._replace(state="stopped")).succeeded


def test_retiring_everything_needs_only_its_own_switch(host):
    assert "promote_allow_empty=true" in str(site(host, allow_empty=False).error)
    assert unasked(host, allow_empty=True).succeeded and answerers(host) == {}


@pytest.mark.parametrize("pruned", [False, True])
def test_what_was_rolled_back_is_still_refused_when_new_safety_fixes_give_it_another_id(host, monkeypatch, pruned):
    site(host, A._replace(version=2))
    host.roll_back()
    if pruned:
        assert host.let_run(host.begin("prune", 1)).succeeded
    monkeypatch.setattr(model, "SHIELD", model.SHIELD + 1)
    assert "still asks for what was rolled back" in str(site(host, A._replace(version=2)).error)
    assert site(host, A).succeeded
    assert "still asks for what was rolled back" in str(site(host, A._replace(version=2)).error)
    assert site(host, A._replace(version=2), reinstall=True).succeeded
    assert site(host, A._replace(version=2), B).succeeded
