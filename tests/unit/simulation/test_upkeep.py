"""Being out of service, a shutdown, and a dead card."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent import shutdown
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import card_watcher
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import ReadStatus
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import out_of_service
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports import dead_cards

from tests.simulation.machine import CARDS
from tests.unit.simulation.test_recovery import serves
from tests.unit.simulation.test_stories import A2, A, B, answerers, host, site

__all__ = ["host"]


def status(host):
    return host.let_run(host.begin("ask", ReadStatus())).reply


def test_no_boot_rollout_or_rollback_puts_a_host_back_into_service(host):
    out_of_service.take_out(host.machine, "patch", kept=False)
    host.reboot()
    assert serves(host, "a", 600)
    assert site(host, A2).succeeded and host.roll_back().succeeded
    found = status(host)
    assert found["status"]["out_of_service"]["run"] == "patch" and "maintenance_state=in" in "".join(found["lines"])
    out_of_service.put_back(host.machine)
    assert status(host)["status"]["out_of_service"] is None


@pytest.mark.parametrize("system", ["stopping", "running"])
def test_only_a_shutdown_withdraws_the_routes_and_it_waits_for_the_requests(host, monkeypatch, system):
    machine, began = host.machine, host.clock.now
    host.end()  # the guard stops first
    monkeypatch.setattr(shutdown, "systemctl", lambda *words, check: system)
    monkeypatch.setattr(machine.servers, "requests_in_flight", lambda port: int(host.clock.now < began + 100))
    monkeypatch.setattr(machine.witness, "switching", lambda routes: None)
    process = host.clock.spawn("shutdown", lambda: shutdown.let_requests_finish(machine))
    host.clock.run(1000, lambda: process.dead)
    stopping = system == "stopping"
    assert (100 <= host.clock.now - began < machine.config.drain_timeout) is stopping
    assert answerers(host) == {"a": None if stopping else "a0"}
    assert bool(machine.disk.read(Places.of(machine.layout).draining)) is stopping


def test_a_dead_card_is_in_the_status_and_the_metrics_until_it_is_back(host):
    def metrics():
        card_watcher.look(host.machine)
        return host.machine.disk.read(Places.of(host.machine.layout).cards).decode()

    site(host, A, B)
    host.machine.lost_cards = {CARDS[1], CARDS[3]}  # no service uses the last
    found = status(host)
    assert found["status"]["dead_cards"] == [{"uuid": CARDS[1], "services": ["b"], "problem": "is missing"}]
    assert found["status"]["drift"] and "What to do: Reboot the host" in "".join(found["lines"])
    assert f'{{service="a",uuid="{CARDS[0]}"}} 1' in metrics() and f'{{service="b",uuid="{CARDS[1]}"}} 0' in metrics()
    host.machine.repair()
    assert "} 0" not in metrics() and status(host)["status"]["drift"] == []


def test_the_cards_metrics_are_not_written_again_while_they_hold(host, monkeypatch):
    site(host, A)
    card_watcher.look(host.machine)
    monkeypatch.setattr(host.machine.disk, "write", lambda *written: pytest.fail(f"wrote {written}"))
    assert card_watcher.look(host.machine) == []


@pytest.mark.parametrize(
    ("facts", "problems"),
    [
        ({"state": "broken", "reason": "gpu_lost", "gpus": [{"uuid": "G", "fault": "lost"}]}, ["has failed (lost)"]),
        ({"state": "hung", "reason": "hung", "gpus": []}, ["does not answer"]),
        ({"state": "reboot_pending", "reason": "version_mismatch", "gpus": []}, []),
        ({"state": "broken", "reason": "no_module", "gpus": []}, []),
    ],
)
def test_a_driver_that_is_at_fault_is_not_taken_for_a_dead_card(facts, problems):
    assert [card["problem"] for card in dead_cards.find({"G": ["chat"]}, facts)] == problems
