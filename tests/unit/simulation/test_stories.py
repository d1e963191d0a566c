"""Single promises, each told as one story on the simulated host. The witness watches these too."""

import pytest

from tests.simulation.inventory import APPROVAL_EXPIRY, Service
from tests.simulation.machine import CARDS
from tests.simulation.story import HOUR, Story

A, B = Service("a", (0,), ("a",)), Service("b", (1,), ("b",))
A2, BESIDE = A._replace(version=2), A._replace(version=2, cards=(2,))


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    assert site(story, A).succeeded
    yield story
    story.end()
    assert story.witness.broken == []


def site(host, *services, **options):
    host.services = {each.name: each for each in services}
    return host.site(**options)


def answerers(host):
    """The served name behind each alias. One that is here with None answers 503, and one that is not, 404."""
    engines = {alias: host.machine.router.engine_of(alias) for alias in host.machine.router.routes}
    return {alias: engine.release.served_name if engine and engine.works else None for alias, engine in engines.items()}


def pids(host):
    return {engine.release.served_name: engine.pid for engine in host.machine.servers.engines()}


def journal(host):
    return "\n".join(line for _time, line in host.machine.journal)


def test_an_empty_list_does_not_wipe_the_host(host):
    assert "promote_allow_empty=true" in str(site(host, allow_empty=False).error)
    assert answerers(host) == {"a": "a0"}


@pytest.mark.parametrize(("trait", "cause"), [("crashes", "crashed while starting"), ("hangs", "is stuck while")])
def test_a_release_that_never_comes_up_on_the_same_card_is_replaced_by_the_old_one(host, trait, cause):
    assert cause in str(site(host, A2._replace(trait=trait)).error)
    assert (host.memory.number, answerers(host), list(pids(host))) == (1, {"a": "a0"}, ["a0"])


def test_a_second_promotion_is_told_which_change_holds_the_host(host):
    first = site(host, BESIDE._replace(trait="slow"), reach=("seconds", 5))
    assert f"promotion {first.run}" in str(site(host, A2).error)
    assert host.let_run(first).succeeded and answerers(host) == {"a": "a2"}


def test_a_change_that_nobody_approves_is_taken_back_by_the_host_with_no_outage(host):
    before = pids(host)
    assert site(host, BESIDE, approval="later").reply["pending"] and answerers(host) == {"a": "a2"}
    assert not host.clock.run(APPROVAL_EXPIRY + 200, lambda: not host.witness.answerer("a"))
    assert (host.memory.number, answerers(host), pids(host)) == (1, {"a": "a0"}, before)


def test_a_second_rollback_stays_and_site_yml_does_not_flip_back(host):
    site(host, BESIDE)
    host.roll_back()
    before = pids(host)
    assert host.roll_back().succeeded
    assert "promote_reinstall=true" in str(site(host, BESIDE).error)
    assert (answerers(host), pids(host)) == ({"a": "a0"}, before)
    assert site(host, BESIDE, reinstall=True).succeeded and answerers(host) == {"a": "a2"}


def test_a_generation_whose_release_was_pruned_is_refused(host):
    site(host, BESIDE)
    host.let_run(host.begin("prune", 1))
    assert "was pruned" in str(host.roll_back(to=1).error)
    assert answerers(host) == {"a": "a2"}


def test_a_generation_that_could_not_be_started_again_is_not_left(host):
    host.machine.checkpoints.present.clear()
    assert "no way back" in str(site(host, BESIDE).error)
    assert answerers(host) == {"a": "a0"}


def test_one_service_goes_back_alone_and_renumbering_moves_nothing(host):
    site(host, A, B)
    before = pids(host)["a0"]
    host.machine.card_order.reverse()
    site(host, A, B._replace(version=2), Service("c", (CARDS[2],), ("c",)))
    host.roll_back(service="b")
    assert (answerers(host), pids(host)["a0"]) == ({"a": "a0", "b": "b0", "c": "c0"}, before)


def test_a_new_service_has_no_way_back_of_its_own_and_keeps_serving(host):
    site(host, A, B)
    assert "b has no earlier release" in str(host.roll_back(service="b").error)
    assert answerers(host) == {"a": "a0", "b": "b0"}


def test_a_stopped_service_stays_stopped_across_a_reboot_and_a_removed_one_is_retired(host):
    site(host, A, B, Service("c", (2,), ("c",)))
    site(host, A, B._replace(state="stopped"))
    host.reboot()
    host.clock.run(HOUR)
    assert (answerers(host), list(pids(host))) == ({"a": "a0", "b": None}, ["a0"])


def test_a_restore_that_fails_says_what_runs_and_is_tried_again(host):
    host.machine.taken_cards.add(CARDS[0])
    host.reboot()
    assert host.clock.run(HOUR, lambda: "restore_failed: The host started." in journal(host))
    assert "Running now: nothing" in journal(host) and "systemctl start hearth-restore" in journal(host)
    assert not any(answerers(host).values())
    host.machine.repair()
    assert host.clock.run(HOUR, lambda: "restored: " in journal(host))
    assert answerers(host) == {"a": "a0"}
