"""Four hosts in batches of two. The tests run in order, and each leaves all four in service."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.doubles import hub
from tests.doubles.gpu import install as fake_gpus
from tests.patchday.rig import Callers, is_healthy, powered, stream
from tests.rig.machine import KEY, Machine, dress, until
from tests.rig.site import Site, service
from tools import checkout, testhost

TOKEN_SECONDS = 0.05
# It holds only on a host that fails /health and has no request left.
PROBE = """
- ansible.builtin.uri: {url: "http://127.0.0.1:8000/health", status_code: 503}
- ansible.builtin.shell: "! ss -Htn state established '( dport >= :30000 and dport < :30100 )' | grep ."
  register: quiet
  until: quiet is succeeded  # the guard probes the engine now and then
  retries: 1
  delay: 1
- ansible.builtin.shell: echo {{ ansible_facts.os_family }} >> /root/patched
"""


def chat(served="v1", faults=""):
    return service(served=served, faults=faults, env={"DOUBLE_TOKEN_SECONDS": str(TOKEN_SECONDS)})


@pytest.fixture(scope="module")
def fleet():
    group = f"patch-{checkout.TAG}"
    with ExitStack() as stack:
        hosts = {f"h{n}": stack.enter_context(testhost.up(f"{group}-{n}", group=group)) for n in (1, 2, 3, 4)}
        for host in hosts.values():
            dress(host)
        yield {name: Machine(host) for name, host in hosts.items()}


@pytest.fixture(scope="module")
def site(fleet, tmp_path_factory):
    made = Site(tmp_path_factory.mktemp("site"), {name: machine.host for name, machine in fleet.items()})
    made.want(chat(), promote_canary=0, promote_batch_size=2, allow_downtime=False, sglang_service_lease=120)
    made.variables.update(sglang_service_drain_notice=3, sglang_service_watchdog_interval=5)
    made.variables.update(sglang_service_stop_timeout=3, router_metrics_listen="0.0.0.0")
    made.run("site")
    return made


def tasks(site, text):
    (site.folder / "tasks.yml").write_text(text)
    return "tasks.yml"


def healthy(fleet):
    return [name for name, machine in fleet.items() if is_healthy(machine)]


def metrics(machine):
    return Machine(machine.host, 9400).request("GET", "/metrics")[1]


def status_of(site):
    return json.loads((site.folder / "evidence/status.json").read_text())


def test_every_host_is_patched_and_rebooted_and_no_stream_fails(site, fleet):
    boots = [machine.sh("stat -c %Y /run/hearth/booted") for machine in fleet.values()]
    callers = Callers(fleet)
    with powered(fleet), callers.running():
        outcome = site.run("maintenance", maintenance_tasks=tasks(site, PROBE), maintenance_reboot=True)
    print(f"{callers.whole} streams arrived whole, and {len(callers.failures)} failed.")
    assert callers.failures == [] and callers.whole > 20
    assert [out for out in callers.outs if len(out) > 1] == [{"h1", "h2"}, {"h3", "h4"}]
    for (name, machine), booted in zip(fleet.items(), boots):
        assert outcome.says(f"{name}: maintained") and machine.sh("cat /root/patched") == "Debian"
        assert machine.sh("stat -c %Y /run/hearth/booted") != booted and machine.state["committed"] == 1
    assert healthy(fleet) == list(fleet)


def test_it_stops_at_a_host_that_fails_its_gates_and_a_second_run_begins_there(site, fleet):
    fleet["h2"].set_faults("chat", "wrong_answer")
    outcome = site.refused("maintenance")
    assert outcome.says("h1: maintained") and outcome.says("h2: failed") and outcome.says("h4: not started")
    assert healthy(fleet) == ["h1", "h3", "h4"]
    assert "Paris" in Path(re.search(r"on this machine: (.*)", outcome.output)[1], "report.html").read_text()

    stop = tasks(site, "- ansible.builtin.command: systemctl stop sglang-chat\n")
    outcome = site.run("maintenance", "--limit", "h1,h2", maintenance_tasks=stop)
    assert outcome.says("Maintenance: h2; then h1.") and healthy(fleet) == list(fleet)


def test_hosts_stay_out_over_a_boot_and_the_last_one_needs_consent(site, fleet):
    site.run("maintenance", "--limit", "!h4", maintenance_state="out")
    fleet["h1"].host.reboot()
    until(fleet["h1"].serves_exactly_what_is_committed)
    assert healthy(fleet) == ["h4"] and "hearth_out_of_service 1" in metrics(fleet["h1"])
    assert site.refused("maintenance", "--limit", "h4").says("No host but h4 serves chat now")
    assert healthy(fleet) == ["h4"]

    failing = tasks(site, "- name: Patch\n  ansible.builtin.command: /bin/false\n")
    outcome = site.refused("maintenance", "--limit", "h4", maintenance_tasks=failing, allow_downtime=True)
    assert outcome.says("OUTAGE: No host but h4") and outcome.says("The task 'Patch' failed. ")
    assert healthy(fleet) == []
    site.run("maintenance", maintenance_state="in")
    assert healthy(fleet) == list(fleet)


def test_a_misspelt_module_is_refused_before_any_host_leaves(site, fleet):
    outcome = site.refused("maintenance", "--limit", "h1", maintenance_tasks=tasks(site, "- comand: uptime"))
    assert outcome.says("comand") and healthy(fleet) == list(fleet)


def test_a_shutdown_lets_a_stream_finish_that_outlasts_the_engines_stop_timeout(site, fleet):
    machine = fleet["h1"]
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(stream, machine, int(15 / TOKEN_SECONDS))
        until(lambda: machine.sh(f"ss -Htn state established dport = :{machine.release('chat')['port']}"))
        machine.sh("systemctl poweroff", check=False)
        until(lambda: "out_of_service" in machine.request("GET", "/health")[1])
        assert answer.result() is None
    until(lambda: not machine.host.running)
    machine.host.boot()
    until(lambda: is_healthy(machine))


def test_a_host_that_missed_a_run_has_drifted_with_its_keys_and_no_key_is_shown(site, fleet):
    outcome = site.run("status", status_fail_on_drift=True)
    assert re.search(r"^h4 +serving +1 ", outcome.output, re.M) and status_of(site)["drifted"] == []

    leaked = "leaked-key-77aa01c3e9"
    site.run("site", "--limit", "h4", "--tags", "router", router_api_keys=[KEY, leaked])
    site.hosts["h3"]["sglang_services"] = [chat("v2")]
    outcome = site.refused("status", "-v", status_fail_on_drift=True)
    del site.hosts["h3"]["sglang_services"]
    found = status_of(site)
    assert found["drifted"] == ["h3", "h4"]
    assert "served name: v1 -> v2" in found["hosts"]["h3"]["drift"][0] and "keys" in found["hosts"]["h4"]["drift"][0]
    assert not any(key in outcome.output + json.dumps(found) for key in (KEY, leaked))


def test_a_dead_card_is_shown_and_a_run_can_leave_its_host_out(site, fleet):
    machine = fleet["h4"]
    fake_gpus.switch(machine.host.root, order=[1])
    card = fake_gpus.uuids(machine.host.root)[0]
    until(lambda: f'hearth_gpu_healthy{{service="chat",uuid="{card}"}} 0' in metrics(machine))
    assert site.run("status", "--limit", "h4").says(f"DEAD CARD: the card {card} of chat is missing")

    site.want(chat("v2"), allow_downtime=True)
    assert site.run("site", "--limit", "h3,h4", promote_skip_dead_cards=True).says("h4: left out")
    assert [fleet[name].answerer("chat") for name in ("h3", "h4")] == ["v2", "v1"]
    assert machine.request("GET", "/v1/models", key="leaked-key-77aa01c3e9")[0] == 401
    assert site.refused("site", "--limit", "h3,h4").says("promote_skip_dead_cards=true")
    fake_gpus.switch(machine.host.root, order=[0, 1])


def test_a_host_on_another_commit_than_its_peers_has_drifted(site, fleet):
    hub.make_model(fleet["h1"].host.root / "srv/hub/test/small", seed=9)  # the branch moves on
    site.want(chat()).run("site", "--limit", "h1", hearth_update_pins=True)
    site.run("status", "--limit", "h1,h2,h4")
    assert status_of(site)["drifted"] == ["h1"]
    assert "differs from its peers h2, h4" in status_of(site)["hosts"]["h1"]["drift"][0]


def test_the_log_of_an_engine_that_crashed_reaches_the_controller(site, fleet):
    outcome = site.want(chat("v3", "crash_on_start")).refused("site", "--limit", "h2")
    folder = Path(re.search(r"on this machine: (.*)", outcome.output)[1])
    assert any("CUDA out of memory" in log.read_text() for log in folder.glob("*.log"))
    assert (folder / "report.html").stat().st_mode & 0o77 == 0
