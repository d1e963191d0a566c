"""The part of uninstall.yml that ends our engines and gives adopted servers back."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import AdoptedServer
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.leave import Leaving

from tests.simulation.inventory import Service, legacy_spec
from tests.simulation.machine import CARDS
from tests.simulation.servers import LOAD
from tests.simulation.story import Story
from tests.unit.simulation.test_stories import answerers, pids, site

OLD = AdoptedServer.of(legacy_spec(), CARDS[3:])
BESIDE, INSTEAD = Service("a", (0,), ("a",), memory=10, standby="weights"), Service("a", (3,), ("old",))


@pytest.fixture
def host():
    story = Story()
    servers, story.adopt = story.machine.servers, True
    story.guard.restart()
    servers.foreign.add(OLD.unit)
    servers.set_boot_policy(OLD, "enabled")
    servers.start(OLD, 1)
    story.clock.run(LOAD + 1)
    yield story
    story.end()
    assert story.witness.broken == []


def leave(host):
    host.end()  # the guard
    leaving = Leaving(host.machine, Caller("run", "host"))
    return leaving.stop_ours() + leaving.give_back()


def test_requests_finish_sleepers_end_and_a_running_adopted_server_is_not_touched(host):
    site(host, BESIDE)
    site(host, BESIDE._replace(version=2))
    before, end = pids(host), host.clock.now + 100
    host.machine.router.engine_of("a").streams.append(end)
    assert sorted(before) == ["a0", "a2", "old"] and leave(host) == []
    assert pids(host) == {"old": before["old"]} and host.clock.now >= end and "a" not in answerers(host)


def test_a_replaced_server_comes_back_although_the_inventory_has_forgotten_it(host):
    site(host, INSTEAD)
    host.adopt = False
    site(host, INSTEAD._replace(version=2))
    host.let_run(host.begin("prune", 1))
    assert host.machine.servers.boot_policy(OLD) is None and leave(host) == []
    assert list(pids(host)) == ["old"] and host.machine.servers.boot_policy(OLD) == "enabled"
    assert host.machine.servers.unit(OLD).answered


def test_one_that_cannot_start_is_reported_and_still_gets_its_boot_setting(host):
    site(host, INSTEAD)
    host.machine.taken_ports.add(OLD.port)
    (failure,) = leave(host)
    assert "Port 8100" in failure and pids(host) == {} and host.machine.servers.boot_policy(OLD) == "enabled"


@pytest.mark.parametrize("service", [BESIDE, INSTEAD])
def test_one_that_a_person_stopped_or_deleted_is_left_so(host, service):
    site(host, service)
    host.machine.servers.stop(OLD, 120)
    host.machine.servers.foreign -= {OLD.unit} if service is INSTEAD else set()
    assert leave(host) == [] and pids(host) == {}


def test_site_yml_serves_again_after_an_interruption(host):
    site(host, INSTEAD)
    leave(host)
    host.guard.restart()
    assert site(host, INSTEAD).succeeded and (answerers(host), list(pids(host))) == ({"old": "a0"}, ["a0"])
