"""Each of the simulation's four invariants fails when the code that keeps it is broken."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import daemon
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import planning
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening import proposal

from tests.simulation.ending import converge, settle
from tests.simulation.story import with_a_past


@pytest.fixture
def host():
    story = with_a_past(0)
    yield story
    story.end()


def broken(host):
    return [kind for kind, _detail in host.witness.broken]


def test_a_plan_that_routes_before_the_gates(host, monkeypatch):
    plan = planning.plan
    monkeypatch.setattr(planning, "plan", lambda *given: [step for step in plan(*given) if step.action != "prove"])
    host.edit("release", "a", "wrong")
    host.site()
    assert broken(host)[:2] == ["unproven: routed before it answered", "unproven: never gated"]


def test_a_rollback_that_does_not_look_at_its_target(host, monkeypatch):
    for _edit in range(2):  # the second has another model
        host.edit("release", "a")
    host.site()
    host.machine.checkpoints.present.remove(f"{host.machine.layout.checkpoints}/org/a0")
    monkeypatch.setattr(host.machine.checkpoints, "status", lambda *_: {"ready": True})
    host.roll_back()
    assert broken(host) == ["needless outage: a rollback, missing files"]


def test_a_guard_that_does_nothing(host, monkeypatch):
    monkeypatch.setattr(daemon, "tick", lambda _machine: None)
    monkeypatch.setattr(host.guard, "_watch", lambda: host.clock.spend(10**6))
    host.reboot()
    settle(host)
    assert broken(host) == ["never settled: it is stopped"]


def test_a_site_yml_that_always_finds_work(host, monkeypatch):
    monkeypatch.setattr(proposal.Proposal, "changes", True)
    converge(host)
    assert broken(host) == ["site.yml did not converge: nothing else is wrong"]
