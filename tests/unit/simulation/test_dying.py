"""An engine that crashes closes its port before systemd sees its unit end."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError

from tests.simulation.inventory import Service
from tests.simulation.story import Story


@pytest.mark.parametrize(("dies", "said"), [(True, "crashed on its first requests"), (False, "Connection refused")])
def test_a_crash_during_the_warm_up_is_told_as_a_crash(dies, said):
    story = Story()
    story.guard.restart()
    servers = story.machine.servers

    def refuse(release):
        if dies:
            servers.port_is_free = lambda port: True
            story.machine.clock.after(3, lambda: servers.crash(servers.unit(release)))
        raise HearthError("Cannot read the engine's settings: Connection refused.")

    story.machine.engines.resolved = refuse
    story.services = {"a": Service("a", (0,), ("a",))}
    error = str(story.site().error)
    story.end()
    assert said in error and ("What to do" in error) is dies
