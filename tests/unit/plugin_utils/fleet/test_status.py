"""The hosts of status.yml side by side."""

import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import status

BRANCH, OLD, NEW = "checkpoint org/model main", "a" * 40, "b" * 40


def host(commit=OLD, **keys):
    made_by = {"who": "ci", "commit": "c" * 40 + "-dirty", "reason": ""}
    generation = {"number": 3, "run": "R", "made_by": made_by, "releases": {"chat": "chat-1"}}
    return {
        "committed": 3,
        "generations": [{**generation, "services": {"chat": {"state": "started"}}}],
        "releases": {"chat-1": "running"},
        "gpus": [{"uuid": "GPU-0"}],
        "driver": "580.1",
        "pins": {BRANCH: commit},
        "dead_cards": [],
        "drift": [],
        **dict.fromkeys(("out_of_service", "pending", "change", "trouble")),
        **keys,
    }


def reading(found=None, error=""):
    return {"status": found, "lines": [], "error": error, "unreachable": bool(error)}


@pytest.mark.parametrize(("commits", "drifted"), [([OLD, OLD], []), ([OLD, NEW], [0, 1]), ([NEW, OLD, NEW], [1])])
def test_a_host_has_drifted_unless_most_of_its_peers_have_its_commit(commits, drifted):
    hosts = {f"h{number}": host(commit) for number, commit in enumerate(commits)}
    status.add_peer_drift({**hosts, "another model": host(pins={})})
    assert [name for name, each in hosts.items() if each["drift"]] == [f"h{number}" for number in drifted]
    assert all(OLD[:12] in text and NEW[:12] in text for each in hosts.values() for text in each["drift"])


def test_the_table_and_the_file_have_every_host_even_one_that_was_not_reached():
    dead = [{"uuid": "GPU-1", "services": ["chat"], "problem": "is missing"}]
    readings = {
        "a": reading(host()),
        "b": reading(host(dead_cards=dead, drift=["a card"])),
        "c": reading(host(out_of_service={"kept": True})),
        "d": reading(error="No route to host"),
    }
    assert [" ".join(line.split()) for line in status.table(readings)[1:]] == [
        "a serving 3 R ci, cccccccc-dirty chat 1 580.1 none",
        "b down 3 R ci, cccccccc-dirty chat 1, 1 DEAD 580.1 1",
        "c out of service 3 R ci, cccccccc-dirty chat 1 580.1 none",
        "d unreachable - - - - - - -",
    ]
    found = status.document(readings, 0)
    assert (found["drifted"], found["unread"]) == (["b"], ["d"])
    assert "No drift." not in status.details(readings["d"])
