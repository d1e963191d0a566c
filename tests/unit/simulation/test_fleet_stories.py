"""Single stories of a fleet's rollback, for what it says as well as for what it does."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Wish
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation import history
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import barrier, offers
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress, Outcome, Run

from tests.simulation.fleet import plays
from tests.simulation.fleet.host import Host, Service
from tests.simulation.fleet.witness import Witness


class Fleet:
    def __init__(self):
        self.witness = Witness()
        self.hosts = {name: Host(name, self.witness) for name in ("h1", "h2", "h3")}
        for host in self.hosts.values():
            self.witness.joined(host)

    def site(self, run, version, limit="", state="started", **options):
        names = limit.split() or list(self.hosts)
        self.roll_out(run, {name: {"chat": Service(version, state)} for name in names}, **options)

    def roll_out(self, run, wanted, branch=0, **options):
        self.witness.looked(run, False)
        list(plays.Rollout(self.hosts, Run(id=run, hosts=list(wanted)), wanted, branch, **options).steps())

    def roll_back(self, limit="", **wish):
        return plays.roll_back(self.hosts, Run(hosts=limit.split() or list(self.hosts)), Wish(**wish))

    def versions(self):
        return [host.serves()["chat"].version for host in self.hosts.values()]


def commands(ending):
    return [line.strip() for line in offers.lines(ending.offers, ["play"], None)[1::2]]


@pytest.fixture
def fleet():
    made = Fleet()
    made.site("first", 1)
    return made


def test_with_a_host_out_of_reach_it_prints_the_one_command_for_the_others(fleet):
    fleet.site("second", 2)
    fleet.hosts["h1"].lose()
    ending = fleet.roll_back()
    assert "h1 could not be read" in str(ending.refusal) and fleet.versions() == [2, 2, 2]
    assert commands(ending) == ["play --limit h2,h3 -e promote_rollback_change=second"]
    assert not fleet.roll_back(change="second").refusal and fleet.versions() == [2, 1, 1]


def test_a_host_that_caught_up_later_goes_back_with_the_others(fleet):
    fleet.site("second", 2, "h1 h2")
    fleet.site("third", 2)
    assert not fleet.roll_back().refusal and fleet.versions() == [1, 1, 1]


def test_changes_on_different_hosts_are_ordered_by_what_they_saw_and_not_by_their_ids(fleet):
    fleet.site("z", 2, "h1")
    fleet.site("a", 3, "h2")
    assert not fleet.roll_back().refusal and fleet.versions() == [2, 1, 1]


def test_changes_that_did_not_see_each_other_are_left_to_the_operator(fleet):
    fleet.site("one", 2, "h1")
    fleet.hosts["h1"].lose()
    fleet.site("other", 3, "h2")
    fleet.hosts["h1"].up = True
    assert commands(fleet.roll_back()) == [f"play -e promote_rollback_change={run}" for run in ("one", "other")]
    assert fleet.versions() == [2, 3, 1]


def test_a_host_that_missed_a_version_is_not_parted_from_the_others(fleet):
    fleet.site("second", 2, "h1 h2")
    fleet.site("third", 3)
    assert commands(fleet.roll_back()) == [
        "play -e promote_rollback_to=first",
        "play --limit h1,h2 -e promote_rollback_change=third",
        "play --limit h3 -e promote_rollback_change=third",
    ]
    assert not fleet.roll_back(to="first").refusal and fleet.versions() == [1, 1, 1]


def test_a_generation_is_named_by_its_change_where_the_numbers_differ():
    fleet = Fleet()
    fleet.site("first", 1, "h1")
    fleet.site("second", 2)
    fleet.site("third", 3)
    assert "1 is not the same one on all" in str(fleet.roll_back(to=1).refusal)
    assert not fleet.roll_back(to="second").refusal and fleet.versions() == [2, 2, 2]


def test_a_number_is_not_offered_to_hosts_that_agree_on_it_only_through_one_that_cannot_go():
    fleet = Fleet()
    fleet.site("first", 1, "h1")
    fleet.site("first", 2, "h2")
    fleet.hosts["h2"].missing = set(fleet.hosts["h2"].releases)
    fleet.site("late", 2, "h3")
    fleet.site("second", 3, "h1")
    fleet.site("third", 4, "h2 h3")
    assert commands(fleet.roll_back(to=1)) == [f"play --limit {host} -e promote_rollback_to=1" for host in ("h1", "h3")]


def test_after_a_failed_canary_it_stays_and_says_how_to_go_further(fleet):
    fleet.site("second", 2)
    fleet.site("third", 3, fails_on="h1")
    ending = fleet.roll_back()
    assert (ending.refusal, ending.asked) == (None, [])
    assert commands(ending) == ["play -e promote_rollback_change=second"]


def test_an_earlier_change_can_be_named_after_a_rollback_and_an_unknown_one_is_refused(fleet):
    fleet.site("second", 2)
    fleet.site("third", 3)
    assert "No host serves what change typo brought" in str(fleet.roll_back(change="typo").refusal)
    fleet.roll_back()
    assert not fleet.roll_back(change="second").refusal and fleet.versions() == [1, 1, 1]


def test_a_parked_host_is_neither_started_unasked_nor_pruned_of_its_way_back(fleet):
    fleet.site("second", 2)
    fleet.site("parking", 2, "h2", state="stopped")
    assert commands(fleet.roll_back())[0] == "play --limit h1,h3 -e promote_rollback_change=second"
    assert len(history.kept_releases(fleet.hosts["h2"].state, 2)) == 2
    fleet.site("return", 2, "h2")
    assert not fleet.roll_back("h2").refusal and fleet.versions() == [2, 1, 2]


def test_a_rank_waits_for_the_others_checks_and_stays_if_one_fails():
    checked, other = HostProgress(arrived={barrier.CHECKED}), HostProgress()
    assert barrier.unchecked({"b": checked, "c": other}) == ["c"]
    checked.fail(Outcome.FAILED, "It went back, and a gate failed.")
    assert barrier.unchecked({"b": checked}) == []
    other.fail(Outcome.FAILED, "Its checkpoint is missing.")
    with pytest.raises(HearthError, match="c, which serves the same model, cannot go back"):
        barrier.unchecked({"c": other})


def test_a_second_rollback_is_not_taken_for_an_earlier_change_that_brought_the_same(fleet):
    def site(run, chat, embed, parked=""):
        wanted = {
            name: {"chat": Service(chat, "stopped" if name == parked else "started"), "embed": Service(embed)}
            for name in fleet.hosts
        }
        fleet.roll_out(run, wanted)

    site("second", 1, 1)
    site("third", 1, 2)
    site("fourth", 2, 2)
    fleet.roll_back(service="embed")
    site("again", 2, 2, parked="h2")
    site("unparked", 2, 2)
    for _time in range(2):
        assert not fleet.roll_back().refusal
        assert [(host.serves()["chat"].version, host.serves()["embed"].version) for host in fleet.hosts.values()] == [
            (2, 1)
        ] * 3


def test_a_pin_that_was_looked_up_anew_after_generation_0_moves_no_other_host(fleet):
    fleet.roll_back("h2", to=0)
    for name in ("h1", "h3"):
        fleet.hosts[name].lose()
    fleet.roll_out("anew", {"h2": {"chat": Service(1)}}, branch=1)
    for host in fleet.hosts.values():
        host.up = True
    fleet.site("all", 2)
    assert [host.serves()["chat"].commit for host in fleet.hosts.values()] == [0, 1, 0]


def test_an_offered_change_means_the_same_generation_on_each_of_its_hosts(fleet):
    fleet.roll_out("parks", {"h1": {"chat": Service(2)}, "h2": {"chat": Service(2, "stopped")}})
    fleet.site("unparks", 2, "h1 h2")
    fleet.roll_back()
    checked = [offer for offer in fleet.roll_back(to="unparks").offers if offer.checked]
    assert checked
    for offer in checked:
        assert not fleet.roll_back(" ".join(offer.hosts), to=offer.wish.to).refusal
