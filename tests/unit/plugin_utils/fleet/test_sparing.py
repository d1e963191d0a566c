"""Batches that leave each alias a host."""

from itertools import chain, permutations

import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.schedule import serving
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.sparing import Serving, batches
from hypothesis import given
from hypothesis import strategies as st


def down(aliases):
    """A host with no spare card. Each letter is an alias."""
    return Serving(aliases, aliases, aliases)


def order(hosts, size, canary=0, changing=None):
    made = batches([[name] for name in changing or hosts], canary, size, hosts)
    return " ".join("".join(batch) for batch in made)


@pytest.mark.parametrize(
    ("hosts", "size", "expected"),
    [
        ({"1": down("a"), "2": down("a"), "3": down("b"), "4": down("b")}, 2, "13 24"),
        ({"1": down("a"), "2": down("a"), "3": down("a")}, 3, "12 3"),
        ({"1": down("a"), "2": down("b")}, 2, "12"),  # no order would spare either
        ({"1": Serving("a", "", "a"), "2": Serving("a", "", "a")}, 2, "12"),  # both have a spare card
        ({"1": Serving("a", "a", "b"), "2": Serving("", "", "a")}, 2, "2 1"),  # the alias moves
        ({"1": down("a"), "2": Serving("", "", "a")}, 1, "2 1"),  # 2 is down now
        ({"1": Serving("a", "a", "b"), "2": Serving("b", "b", "a")}, 1, "1 2"),  # they swap
        ({"1": Serving("a", "a", ""), "2": down("a")}, 1, "2 1"),  # 1 covers for 2 before it leaves
    ],
)
def test_the_order(hosts, size, expected):
    assert order(hosts, size) == expected


def test_a_host_that_does_not_change_counts():
    assert order({"1": down("a"), "2": down("a"), "3": down("a")}, 2, changing="12") == "12"


def test_a_canary_goes_alone_and_a_model_across_hosts_stays_whole():
    hosts = {"1": down("a"), "2": Serving(), "3": down("a"), "4": down("b")}
    assert batches([["1", "2"], ["3"], ["4"]], 1, 3, hosts) == [["1", "2"], ["3", "4"]]


def test_a_host_that_is_silent_or_out_of_service_covers_for_nobody():
    overview = {"aliases": ["a"], "out_of_service": None}
    fleet = {
        "silent": HostProgress(),
        "out": HostProgress(overview={**overview, "out_of_service": {"kept": True}}),
        "going back": HostProgress(overview=overview),
        "surveyed": HostProgress(overview=overview, survey={"aliases": ["a", "b"], "interrupted": []}),
    }
    assert serving(fleet) == {"going back": down(["a"]), "surveyed": Serving(["a"], [], ["a", "b"])}


def lost(made, hosts):
    """The aliases that have no host at some time, although they have one before and after."""
    found, done = set(), set()
    for batch in made:
        before = set(chain(*(each.afterwards if name in done else each.now for name, each in hosts.items())))
        others = (each.afterwards if name in done else each.now for name, each in hosts.items() if name not in batch)
        found |= before - set(chain(*others))
        done.update(batch)
    return found & set(chain(*(each.afterwards for each in hosts.values())))


@given(st.lists(st.tuples(st.text("ab", max_size=2), st.text("ab", max_size=2)), max_size=4), st.integers(1, 4))
def test_no_alias_is_lost_where_some_order_loses_none(aliases, size):
    hosts = {str(number): Serving(now, now, then) for number, (now, then) in enumerate(aliases)}
    made = batches([[name] for name in hosts], 0, size, hosts)
    assert sorted(chain(*made)) == sorted(hosts) and all(len(batch) <= size for batch in made)
    if any(not lost([[name] for name in names], hosts) for names in permutations(hosts)):
        assert not lost(made, hosts)
