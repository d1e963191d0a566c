"""Several services on one card of the simulated host, where an engine dies if the shares beside it leave no room."""

import random

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.baseline import Baseline
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import ReadStatus
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import checks, planning

from tests.simulation.ending import converge
from tests.simulation.inventory import Service
from tests.simulation.servers import CONTEXT, GB, LOAD, WEIGHTS
from tests.simulation.story import Story
from tests.unit.simulation.test_stories import answerers, pids, site

A, B = Service("a", (0,), ("a",), memory=5, share=0.3), Service("b", (0,), ("b",), memory=5, share=0.35)
A2, LARGE = A._replace(version=2), A._replace(version=2, share=0.6)
OTHER_CARDS = Service("c", (1, 2, 3), ("c",), memory=5)


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    assert site(story, A, B).succeeded
    yield story
    story.end()
    assert story.witness.broken == []


def engines(host):
    return {each.release.served_name: each for each in host.machine.servers.engines()}


def pools(host):
    return {name: each.pool for name, each in engines(host).items()}


@pytest.mark.parametrize("order", [["a0"], ["b0"], ["a0", "b0"], ["b0", "a0"], "boot"])
def test_each_gets_the_same_pool_whatever_the_order_of_starting(host, order):
    before, servers = pools(host), host.machine.servers
    assert before["b0"] - before["a0"] == pytest.approx(0.05 * 0.8 * 80 * GB, rel=0.01)
    if order == "boot":
        host.reboot()
    for name in () if order == "boot" else order:
        servers.crash(servers.unit(engines(host)[name].release))
        host.clock.run(1)
    host.clock.run(200)
    assert answerers(host) == {"a": "a0", "b": "b0"} and pools(host) == pytest.approx(before, abs=2)


def test_where_both_fit_a_change_and_its_rollback_have_no_outage(host):
    neighbour, command = pids(host)["b0"], site(host, A2, B)
    assert command.succeeded and not command.proposal.plan.outages and not command.took_down
    assert answerers(host) == {"a": "a2", "b": "b0"} and len(pids(host)) == 2
    assert not host.roll_back().took_down
    assert answerers(host) == {"a": "a0", "b": "b0"} and pids(host)["b0"] == neighbour


def test_two_changes_take_turns_at_the_spare_room(host):
    command = site(host, A2, B._replace(version=2))
    assert command.succeeded and not command.took_down and answerers(host) == {"a": "a2", "b": "b2"}


@pytest.mark.parametrize("trait", ["", "wrong", "crashes", "hangs"])
def test_otherwise_only_its_own_alias_is_down(host, trait):
    neighbour, command = pids(host)["b0"], site(host, LARGE._replace(trait=trait), B)
    assert command.took_down == {"a"} == set(command.proposal.plan.outages) and command.succeeded == (not trait)
    assert answerers(host) == {"a": "a0" if trait else "a2", "b": "b0"} and pids(host)["b0"] == neighbour


def test_a_neighbour_comes_and_goes_without_a_restart(host):
    before = pids(host)["a0"]
    for services in ([A], [A, B._replace(share=0.7)], [A, B._replace(state="stopped")]):
        assert site(host, *services).succeeded and pids(host)["a0"] == before


def test_from_a_whole_card_to_shares_and_back(host):
    assert site(host, A._replace(version=4, share=None)).succeeded and list(pids(host)) == ["a4"]
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0", "b": "b0"}


def test_one_service_goes_back_alone_only_if_its_share_is_still_there(host):
    site(host, LARGE, B)
    site(host, A._replace(version=4), B)
    site(host, A._replace(version=4), B._replace(version=2, share=0.5))
    assert "cannot go back alone" in str(host.roll_back(service="a").error)
    assert host.roll_back(service="b").succeeded and answerers(host) == {"a": "a4", "b": "b0"}


def test_a_neighbour_over_its_share_stops_a_promotion_and_not_a_restart(host):
    before, servers = pools(host)["a0"], host.machine.servers
    engines(host)["b0"].pool = 60 * GB - WEIGHTS - CONTEXT
    servers.crash(servers.unit(engines(host)["a0"].release))
    host.clock.run(200)
    assert answerers(host)["a"] == "a0" and 0 < pools(host)["a0"] < before
    assert "Something is over its share" in str(site(host, LARGE, B).error)
    assert answerers(host) == {"a": "a0", "b": "b0"}


@pytest.mark.parametrize("mended", [True, False])
def test_a_candidate_that_hangs_in_its_turn_does_not_hold_up_a_rollback(host, monkeypatch, mended):
    if not mended:
        monkeypatch.setattr(planning, "_may_hold_a_turn", lambda *_: False)
    servers = host.machine.servers
    site(host, A2._replace(trait="hangs"), B, reach=("seconds", 10))
    servers.stop(engines(host)["b0"].release, 10)
    assert host.roll_back(reach=("seconds", 90)).succeeded == mended
    assert engines(host)["b0"].works == mended


def test_standby_keeps_the_old_release_loaded_where_there_is_room(host):
    before = pids(host)
    site(host, A2._replace(standby="pool"), B)
    assert not site(host, A2._replace(standby="pool"), B).reply and len(pids(host)) == 3
    began = host.clock.now
    assert not host.roll_back().took_down and pids(host) == before and host.clock.now - began < LOAD


def test_a_standby_gives_its_share_to_a_neighbours_change(host):
    site(host, A2._replace(standby="pool"), B)
    command = site(host, A2._replace(standby="pool"), B._replace(version=2))
    assert not command.took_down and sorted(pids(host)) == ["a2", "b2"]


def test_nothing_sleeps_on_a_shared_card(host):
    whole = A._replace(version=4, share=None, standby="weights")
    site(host, whole)
    site(host, whole._replace(version=6))
    assert engines(host)["a4"].freed
    for version in (8, 10):
        command = site(host, LARGE._replace(version=version, standby="weights"), B)
        assert "nothing sleeps on a shared card" in command.proposal.standby_notices()[0]
        assert sorted(pids(host)) == [f"a{version}", "b0"]


@pytest.mark.parametrize(("new", "verdict"), [(A2, "passed"), (LARGE, "would have to stop")])
def test_a_rehearsal_takes_only_room_that_is_spare(host, new, verdict):
    before, command = pids(host), site(host, new, B, download=600, reach=("seconds", 5))
    host.machine.builds.present.update(each.build_id for each in command.proposal.binding.candidates)
    host.rehearse("a")
    assert verdict in host.let_run(host.running()[-1]).reply and pids(host) == before


@pytest.mark.parametrize(("share", "down"), [(0.35, set()), (0.65, {"a"})])
def test_a_comparison_stops_its_own_service_if_it_must_and_never_the_neighbour(host, share, down):
    site(host, A, B, OTHER_CARDS)
    neighbour = pids(host)["b0"]
    command = host.compare({"live": A, "other": A2._replace(share=share)}, allow_downtime=bool(down))
    assert [result["failure"] for result in command.reply.values()] == [None, None]
    assert command.took_down == down and answerers(host)["a"] == "a0" and pids(host)["b0"] == neighbour


@pytest.mark.parametrize(("busy", "floor", "status"), [(0, 0, "failed"), (1, 0, "passed"), (1, 1, "failed")])
def test_speed_is_held_to_earlier_ones_unless_a_neighbour_worked(host, monkeypatch, busy, floor, status):
    def slow(_gate, target, _options):
        return {"status": "failed" if target.records or floor else "passed", "msg": "Measured."}

    monkeypatch.setattr(host.machine.engines, "run_gate", slow)
    engines(host)["b0"].streams += [host.clock.now + 100] * busy
    member = {"aliases": ["a"], "gates": {"speed": {}}}
    (check,) = checks.gates(host.machine, engines(host)["a0"].release, member, "direct", [Baseline("before", {})])
    result = check()
    assert result["status"] == status and ("worked on the same card" in result["msg"]) == busy


def test_a_restart_leaves_the_neighbour_alone(host):
    before = pids(host)
    assert host.restart("a").succeeded and answerers(host) == {"a": "a0", "b": "b0"}
    assert [name for name, pid in pids(host).items() if pid != before[name]] == ["a0"]


def test_status_lists_the_shares(host):
    lines = host.let_run(host.begin("ask", ReadStatus())).reply["lines"]
    (card,) = [line for line in lines if line.startswith("GPU 0")]
    assert "(share 0.3)" in card and "(share 0.35)" in card


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_changes_crashes_and_rollbacks_keeps_the_promises(host, seed):
    chance = random.Random(seed)
    for version in range(2, 14, 2):
        shares = chance.choice([(0.3, 0.35), (0.6, 0.35), (0.3, 0.7), (0.5, 0.5), (None,), (0.3,)])
        changed = [each._replace(share=share) for each, share in zip((A, B), shares)]
        trait, standby = chance.choice(["", "", "", "wrong", "hangs", "crashes"]), chance.choice(["", "weights"])
        changed[0] = changed[0]._replace(version=version, trait=trait, standby=standby)
        command = site(host, *changed, reach=chance.choice([None, ("effects", chance.randint(1, 40))]), reinstall=True)
        if not command.process.dead:
            host.interrupt(command, "kill")
        chance.choice([host.roll_back, host.reboot, lambda: None])()
        host.clock.run(400)
        assert host.witness.down(host.memory.committed) == []
    host.services = {"a": A, "b": B}
    converge(host)
