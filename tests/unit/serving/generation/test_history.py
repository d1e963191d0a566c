import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Rollback
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.history import (
    REMEMBERED,
    commit_promotion,
    commit_rollback,
    kept_releases,
    open_promotion,
    rollback_target,
    was_rolled_back,
)
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.past import past
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import State

from tests.unit.agent.samples import release

CARDS = {"a1": "0", "a2": "1", "b1": "2", "b2": "2", "b3": "0"}
RELEASES = {name: release(gpus=[card], port=port) for port, (name, card) in enumerate(CARDS.items())}


def history(*generations):
    state = State()
    for number, releases in enumerate(generations, 1):
        services = {name[0]: {"release": name, "aliases": [name[0]], "state": "started"} for name in releases.split()}
        state.commit(state.draft(services, f"run{number}", "promotion", {}, 0))
    return state


def choose(state, promoting=None, **asked):
    return rollback_target(state, RELEASES, Rollback(**asked), promoting, "r", 0)


def newest_run(state):
    return past(state, {}, "", None)["newest"]


def releases_of(generation):
    return " ".join(member["release"] for member in generation["services"].values())


def test_previous_means_the_parent_and_never_what_was_rolled_back():
    state = history("a1", "a2")
    state.committed = 1
    state.commit(state.draft(history("b1").current["services"], "run3", "promotion", {}, 0))
    assert choose(state)[0]["number"] == 1
    assert kept_releases(state, 2) == {"a1", "b1"}
    assert kept_releases(state, 1) == {"b1"}


def test_serving_nothing_must_be_asked_for():
    with pytest.raises(HearthError, match="promote_rollback_to=0"):
        choose(history("a1"))
    assert choose(history("a1"), to=0)[0]["services"] == {}


def test_a_service_goes_back_to_its_own_last_release_however_long_ago():
    target, _why = choose(history("a1 b1", "a2 b1", "a2 b2"), service="a")
    assert (target["number"], target["parent"], releases_of(target)) == (4, 2, "a1 b2")


def test_a_second_rollback_of_a_service_stays():
    state = history("a1 b1", "a2 b2")
    state.rolled_back_services = ["a"]
    assert choose(state, service="a")[0] is state.current


def test_an_open_promotion_is_all_that_a_rollback_takes_back():
    state = history("a1", "a2")
    assert choose(state, promoting="run3").target is state.current
    assert choose(state, promoting="run2").target["number"] == 1  # it has committed
    assert choose(state, promoting="run3", to=1).target["number"] == 1


def test_a_fleet_takes_a_change_back_only_where_it_is_committed():
    state = history("a1")
    assert choose(state, change="another", undoing=True).target is state.current
    assert choose(state, change="run1", undoing=True).target["number"] == 0


def test_what_was_rolled_back_is_known_again_until_it_is_promoted():
    state = history("a1", "a2")
    services = state.current["services"]
    commit_rollback(state, choose(state).target, None)
    assert choose(state).target is state.current
    again = state.draft(services, "run3", "promotion", {}, 0)
    assert was_rolled_back(state, again)
    commit_promotion(state, again)
    assert (state.rejected, choose(state).target["number"]) == ([], 1)


def regate(state, run):
    services = {name: {**member, "gates": {"health": run}} for name, member in state.current["services"].items()}
    target = state.draft(services, run, "promotion", {}, 0)
    open_promotion(state, target, run)
    commit_promotion(state, target)


def test_a_fleet_takes_back_the_change_that_brought_the_releases_but_a_rollout_only_its_own():
    state = history("a1", "a2")
    regate(state, "run3")
    assert newest_run(state) == "run2"
    assert choose(state, change="run2").target["number"] == 1
    assert choose(state, change="run3", undoing=True).target["number"] == 2


def test_an_interrupted_promotion_of_one_service_does_not_hold_another_back():
    state = history("a1 b1", "a1 b2")
    open_promotion(state, history("a2 b2").current, "run3")
    assert choose(state, promoting="run3", service="a").target is state.current
    assert releases_of(choose(state, promoting="run3", service="b").target) == "a1 b1"


def test_after_the_whole_host_only_the_services_that_it_left_alone_go_back():
    state = history("a1 b1", "a2 b1", "a2 b2")
    commit_rollback(state, choose(state).target, None)
    assert choose(state, service="b").target is state.current
    assert releases_of(choose(state, service="a").target) == "a1 b1"


def test_a_service_that_goes_back_to_being_stopped_takes_nothing_from_another():
    state = history("a1", "a2 b3")
    state.generations[1]["services"]["a"].update(state="stopped", aliases=["a", "b"])
    services = choose(state, service="a").target["services"]
    assert {name: member["aliases"] for name, member in services.items()} == {"a": ["a"], "b": ["b"]}


def test_history_is_bounded_and_loses_neither_a_way_back_nor_an_adoption():
    state = history("b3", "a1 b1", "a2 b1", *["a2 b2", "a2 b1"] * 100)
    state.generations[1]["kind"] = "adoption"
    for run in range(100):
        regate(state, f"gates{run}")
    assert len(state.generations) <= 2 * REMEMBERED + 3
    assert [each["number"] for each in state.generations[:3]] == [0, 1, 2]
    assert releases_of(choose(state).target) == "a2 b2"
    assert releases_of(choose(state, service="a").target) == "a1 b1"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"to": 9}, "no generation 9. It has 0, 1, 2"),
        ({"service": "c"}, "no service 'c'"),
        ({"service": "b"}, "b has no earlier release"),
        ({"service": "a"}, "b now has its GPUs"),
    ],
)
def test_impossible_rollbacks_say_why(asked, message):
    with pytest.raises(HearthError, match=message):
        choose(history("a1", "a2 b3"), **asked)


def test_the_newest_change_is_the_last_one_even_if_the_controllers_clock_stepped_back():
    state = history("a1", "a2")
    target = state.draft(history("b1").current["services"], "run0", "promotion", {}, 0)
    open_promotion(state, target, "run0")
    assert newest_run(state) == "run0"
    commit_promotion(state, target)
    assert newest_run(state) == "run0"
