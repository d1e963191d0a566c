"""What a route says of its engine, on the simulated host."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import routing
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases, save_release
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import refused_paths

from tests.simulation.story import Story
from tests.unit.simulation.test_stories import BESIDE, A, site


@pytest.fixture
def story():
    story = Story()
    story.guard.restart()
    assert site(story, A).succeeded
    yield story
    story.end()


def report(story, **settings):
    story.machine.engines.resolved = lambda _release: settings


def route(story):
    return story.machine.router.routes["a"]


@pytest.mark.parametrize(
    ("settings", "context"),
    [
        ({}, 4096),
        ({"max_total_num_tokens": 9000, "max_req_input_len": 4090}, 4096),
        ({"max_total_num_tokens": 3000}, 3000),
        ({"max_total_num_tokens": 9000, "max_req_input_len": 1994}, 2000),
    ],
)
def test_the_context_is_what_the_engine_can_hold(story, settings, context):
    report(story, **settings)
    assert site(story, BESIDE).succeeded
    assert route(story)["context_length"] == context


@pytest.mark.parametrize(("settings", "replicas"), [({}, None), ({"dp_size": 1}, None), ({"dp_size": 4}, 4)])
def test_the_router_is_told_of_several_replicas(story, settings, replicas):
    report(story, **settings)
    assert site(story, BESIDE).succeeded
    assert route(story).get("replicas") == replicas


def test_routes_of_an_earlier_version_are_brought_up_to_date_even_from_a_busy_engine(story):
    def busy(_release):
        raise HearthError("No answer.")

    report(story, max_total_num_tokens=3000)
    assert site(story, BESIDE).succeeded
    machine, wanted = story.machine, dict(route(story))
    machine.engines.resolved = busy
    route(story)["context_length"] = 4096
    del route(story)["refused"]
    routing.refresh(machine)
    assert route(story) == wanted


@pytest.mark.parametrize(
    ("built", "said", "refused"), [("0.5.11", "0.5.23", True), (None, "0.5.11", True), ("0.5.23", None, False)]
)
def test_scoring_is_refused_by_the_builds_version_or_else_the_engines(story, built, said, refused):
    release = load_releases(story.machine)[route(story)["release"]]
    release.engine["version"] = built
    save_release(story.machine, release)
    report(story, version=said)
    routing.refresh(story.machine)
    assert ("/v1/score" in route(story)["refused"]) is refused


def test_which_versions_and_kinds_can_be_crashed():
    affected = ["0.5.10rc0", "0.5.10.post1", "0.5.11", "0.5.16.dev3+g12ab", "0.5.20", "0.5.21.dev9"]
    sound = ["0.5.9", "0.5.21", "0.5.21.post1", "0.5.23", "1.0.1", "0.0.0.dev1+g12ab", "", None]
    assert [version for version in affected + sound if refused_paths(version, "chat")] == affected
    assert refused_paths("0.5.11", "embedding") == []
    assert "/v1/completions" in refused_paths("0.5.11", "rerank")
    assert "/v1/rerank" not in refused_paths("0.5.11", "rerank")
