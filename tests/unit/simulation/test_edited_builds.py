"""What a change does about an edited build. tests/integration/build has the repair itself."""

from ansible_collections.hearth.sglang.plugins.module_utils.model.build import Edit, Integrity

from tests.unit.simulation.test_damage import drift
from tests.unit.simulation.test_stories import BESIDE, A, answerers, host, pids, site

__all__ = ["host"]


def edit(host, ago):
    builds = host.machine.builds
    [name] = builds.present
    builds.edited[name] = Integrity([Edit("/env/x.py", "was edited", host.clock.time() - ago)])
    return name


def test_an_edit_after_the_start_is_drift_and_its_repair_restarts_nothing(host):
    host.clock.run(60)
    name, before = edit(host, ago=10), pids(host)
    assert drift(host) == f"build {name} is not what was built: /env/x.py was edited"
    host.machine.builds.mend(host.machine.layout, name)
    assert (site(host, A).reply, drift(host), pids(host)) == (None, "", before)


def test_an_engine_that_started_with_an_edit_is_drift_until_it_is_restarted(host):
    name, before = edit(host, ago=10_000), pids(host)
    host.machine.builds.mend(host.machine.layout, name)
    assert drift(host) == "a was started while its build was edited, and runs that edit"
    assert site(host, A).succeeded
    assert (drift(host), answerers(host)) == ("", {"a": "a0"}) and pids(host) != before


def test_a_rollback_repairs_the_build_before_it_starts_it(host):
    site(host, BESIDE)
    host.clock.run(60)
    edit(host, ago=10)
    assert host.roll_back().succeeded
    assert (drift(host), answerers(host)) == ("", {"a": "a0"})


def test_a_missing_build_or_checkpoint_is_drift(host):
    name = host.machine.builds.present.pop()
    host.machine.checkpoints.present.clear()
    assert drift(host) == f"build {name} is missing or damaged\na's model checkpoint: It is missing"
