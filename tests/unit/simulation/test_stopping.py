"""How long a promotion on one card waits for the engine that it stops."""

from dataclasses import replace

from tests.unit.simulation.test_stories import A2, host, site

__all__ = ["host"]


def seconds_to_replace(host, **state):
    """Until the old engine has ended."""
    old, began = host.machine.router.engine_of("a"), host.clock.now
    vars(old).update(state)
    run = site(host, A2, reach=("seconds", 0))
    assert host.clock.run(200, lambda: old not in host.machine.servers.engines())
    seconds = host.clock.now - began
    assert host.let_run(run).succeeded
    return seconds


def test_not_for_requests_that_it_has_refused(host):
    assert seconds_to_replace(host, refused=2) < 15


def test_for_as_long_as_it_clears_up(host):
    assert seconds_to_replace(host, clearing_up=30) >= 30


def test_for_a_caller_that_outlasts_the_drain(host):
    host.machine.config = replace(host.machine.config, drain_timeout=1)
    assert seconds_to_replace(host, refused=2, streams=[host.clock.now + 30]) >= 30


def test_not_for_a_port_that_it_never_had(host):
    servers, old = host.machine.servers, host.machine.router.engine_of("a")
    servers.crash(servers.unit(old.release))
    host.machine.taken_ports.add(old.release.port)
    host.clock.run(2)  # systemd starts it again while the rollback is under way
    began = host.clock.now
    assert host.roll_back(to=0).succeeded and host.clock.now - began < 20
