"""What a generation's gates mean for its routes, and for the releases that follow it."""

from contextlib import contextmanager

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options

from tests.simulation import inventory
from tests.simulation.story import Story
from tests.unit.simulation.test_stories import BESIDE, A, site


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    yield story
    story.end()


@pytest.fixture
def gates(monkeypatch):
    """What the test puts here are the gates of every service, beside health."""
    wanted, spec = {}, inventory._spec

    def with_gates(service):
        checked = {gate: check_options(gate, options) for gate, options in wanted.items()}
        return {**spec(service), "gates": {**spec(service)["gates"], **checked}}

    monkeypatch.setattr(inventory, "_spec", with_gates)
    return wanted


def watch(host, gate, see):
    """`see(target, options)` may return changes to the gate's result."""
    run_gate = host.machine.engines.run_gate

    def watched(name, target, options):
        result = run_gate(name, target, options)
        return {**result, **((name == gate and see(target, options)) or {})}

    host.machine.engines.run_gate = watched


def closed(host):
    return host.machine.router.routes["a"].get("closed", [])


def test_a_route_is_closed_while_its_gate_is_skipped_and_opens_only_once_that_has_passed(host, gates):
    gates["responses"] = {"skip": "Unused."}
    assert site(host, A).succeeded and closed(host) == ["/v1/responses"]

    seen, fails = [], {"routed"}

    def see(target, _options):
        seen.append(closed(host))
        return {"status": "failed"} if target.routed and fails else {}

    watch(host, "responses", see)
    gates["responses"] = {}
    assert not site(host, A).succeeded
    assert seen == [["/v1/responses"], []] and closed(host) == ["/v1/responses"]
    fails.clear()
    assert site(host, A).succeeded and closed(host) == []


def test_a_release_is_held_to_the_same_checkpoints_answers_and_to_the_live_releases_own_cases(host, gates):
    gates.update(json={"stages": ["direct"]}, evals={})
    held_to = {"json": [], "evals": []}
    for gate, seen in held_to.items():

        def see(target, _options, seen=seen):
            seen.append(dict(target.answers))
            return {"cases": [{"name": "flat", "key": f"of {target.model}", "passed": True, "waived": None}]}

        watch(host, gate, see)
    for version in (0, 1, 2, 0):  # 0 and 1 have one checkpoint
        assert site(host, A._replace(version=version, aliases=("a",))).succeeded
    assert held_to["json"] == [{}, {"of a0": True}, {}, {"of a1": True}]
    assert held_to["evals"] == [{}, {"of a0": True}, {"of a1": True}, {"of a2": True}]


def test_a_generation_that_was_stored_without_demands_must_pass_every_case(host):
    demands = []
    watch(host, "health", lambda _target, options: demands.append(options["demand"]))
    assert site(host, A).succeeded and demands[0] == ["*"]


def test_a_client_meets_the_candidate_by_its_alias_before_any_caller_does(host, gates):
    router, previews = host.machine.router, []
    assert site(host, A).succeeded
    live = router.routes["a"]["release"]

    @contextmanager
    def preview(_layout, routes):
        previews.append((routes["a"]["release"], router.routes["a"]["release"]))
        yield "its own key"

    router.preview = preview
    watch(
        host,
        "client",
        lambda target, _options: (target.model, target.api_key) == ("a", "its own key") and {"status": "failed"},
    )
    gates["client"] = {"cases": [{"name": "agent", "command": ["agent"]}]}
    assert not site(host, BESIDE).succeeded
    ((previewed, served),) = previews
    assert previewed != live == served == router.routes["a"]["release"]
