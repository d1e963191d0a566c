"""What a change does about an edited build. tests/integration/build makes one again."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.build import Edit, Integrity
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller, Rollback
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.rollback import rollback

from tests.unit.simulation.test_damage import drift
from tests.unit.simulation.test_stories import BESIDE, A, answerers, host, pids, site

__all__ = ["host"]


def edit(host, ago):
    builds = host.machine.builds
    [name] = builds.present
    builds.edited[name] = Integrity([Edit("/env/x.py", "was edited", host.clock.time() - ago)])
    return name


def test_an_edit_after_the_start_is_drift_and_a_new_build_restarts_nothing(host):
    host.clock.run(60)
    name, before = edit(host, ago=10), pids(host)
    assert drift(host) == "the build of SGLang 0.0.1 is not what was built: /env/x.py was edited"
    host.machine.builds.make_again(host.machine.layout, name)
    assert (site(host, A).reply, drift(host), pids(host)) == (None, "", before)


def test_an_engine_that_started_with_an_edit_is_drift_until_it_is_restarted(host):
    name, before = edit(host, ago=10_000), pids(host)
    host.machine.builds.make_again(host.machine.layout, name)
    assert drift(host) == "a was started while its build was edited, and runs that edit"
    assert site(host, A).succeeded
    assert (drift(host), answerers(host)) == ("", {"a": "a0"}) and pids(host) != before


def test_a_rollback_starts_an_edited_build_only_if_its_generation_is_named(host):
    site(host, BESIDE)
    host.clock.run(60)
    edit(host, ago=10)
    before = pids(host)
    with pytest.raises(HearthError, match=r"(?s)nothing was changed: .*x\.py was edited.*promote_rollback_to=N"):
        rollback(host.machine, Caller("run", "host", False, None), Rollback())
    assert pids(host) == before
    preview = rollback(host.machine, Caller("run", "host", True, None), Rollback(to=1))
    assert "WARNING: the build of SGLang 0.0.1 is not what was built" in preview["lines"][0]
    assert host.roll_back(to=1).succeeded
    assert answerers(host) == {"a": "a0"} and "runs that edit" in drift(host)


def test_a_missing_build_or_checkpoint_is_drift(host):
    host.machine.builds.present.pop()
    host.machine.checkpoints.present.clear()
    assert drift(host) == "the build of SGLang 0.0.1 is missing or damaged\na's model checkpoint: It is missing"
