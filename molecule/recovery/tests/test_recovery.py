"""The tests run in order."""

import threading

import pytest

from tests.rig import scenario
from tests.rig.machine import Machine, until
from tests.rig.site import GalaxySite, service

NOTIFY = ["sh", "-c", 'echo "$HEARTH_EVENT $HEARTH_GENERATION $HEARTH_MESSAGE" >> /srv/events']


@pytest.fixture(scope="module")
def ssh():
    return scenario.over_ssh("one")


@pytest.fixture(scope="module")
def machine():
    return Machine(scenario.hosts()["one"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    watchdog = {"sglang_service_watchdog_interval": 1, "sglang_service_watchdog_timeout": 3}
    return GalaxySite(
        tmp_path_factory.mktemp("site"), scenario.hosts(), sglang_service_notify_command=NOTIFY, **watchdog
    )


def events(machine):
    return machine.sh("cat /srv/events", check=False)


def test_a_download_outlives_the_connection_and_shows_its_progress(ssh, site, machine):
    machine.sh("sed -i 's/^ExecStart.*/& --rate 4000/' /etc/systemd/system/hub.service; systemctl daemon-reload")
    machine.sh("systemctl restart hub")
    run = site.want(service()).start("site")
    output = ""
    for line in run.stdout:
        output += line
        if "test/small@" in line and " of " in line and "cut" not in machine.sh("ls /srv"):
            for pid in machine.sh("pgrep -f '^sshd: root'").split():
                machine.sh(f"kill -9 {pid}", check=False)
            machine.sh("touch /srv/cut")
    print(output)
    assert run.wait() == 0
    assert ssh.file("/srv/cut").exists
    assert "kB of 10" in output
    assert "TASK [" not in output and "changed: [one] Commit generation 1" in output
    assert machine.answerer("chat") == "v1"


def test_a_silent_start_is_given_up(site, machine):
    site.want(service(served="hung", gpu=1, faults="hang_on_start"))
    assert site.refused("site", sglang_service_stall_timeout=4).says("is stuck while starting")
    assert machine.serves_exactly_what_is_committed()


def test_a_request_in_flight_finishes_before_its_release_stops(site, machine):
    site.want(service(served="v2", gpu=1, faults="kills_itself")).run("site")
    ((unit, pid),) = machine.engines().items()
    machine.sh(f"kill -STOP {pid}")  # so that a request is certain to be in flight at the switch
    replies = []
    caller = threading.Thread(target=lambda: replies.append(machine.answerer("chat")))
    caller.start()
    machine.sh("systemctl start --no-block hearth-rollback")
    until(lambda: (change := machine.change) and change["steps"][change["done"]]["action"] == "drain")
    assert machine.answerer("chat") == "v1"
    machine.sh(f"kill -CONT {pid}")
    caller.join()
    assert replies == ["v2"]
    until(machine.serves_exactly_what_is_committed)
    assert machine.state["committed"] == 1
    journal = machine.sh(f"journalctl -u {unit}")
    assert "Deactivated successfully" in journal and "Failed with result" not in journal


def test_the_watchdog_restarts_an_engine_that_is_healthy_but_makes_no_tokens(machine):
    before = machine.engines()
    machine.set_faults("chat", "stop_generating")
    until(lambda: "made no token" in events(machine))
    until(machine.serves_exactly_what_is_committed, 150)
    assert machine.engines() != before


def test_a_crash_is_followed_by_a_restart_and_a_notice(machine):
    ((unit, pid),) = machine.engines().items()
    machine.sh(f"kill -9 {pid}")
    until(lambda: "systemd started it again" in events(machine))
    journal = machine.sh(f"journalctl -u {unit}")
    assert "ended unasked: killed, KILL" in journal and "Failed with result" in journal
    until(machine.serves_exactly_what_is_committed)


def test_the_guard_brings_the_service_up_after_a_power_cut_and_says_so(machine):
    machine.host.reboot()
    until(lambda: "restored 1 The host started" in events(machine))
    assert machine.serves_exactly_what_is_committed()


def test_damaged_records_are_named_and_mended_with_no_restart(site, machine):
    before, name = machine.engines(), machine.release("chat")["id"]
    site.want(service(served="v1"), sglang_service_stop_timeout=75)
    machine.sh("cd /var/lib/hearth; truncate -s 9 *.json releases/*/*.json router/a*.json /etc/hearth/host.json")
    machine.sh(f"rm -r /var/lib/hearth/releases/{name}")
    status = site.run("status")
    assert status.says("state.json is damaged") and status.says(f"{name}/release.json is missing")
    assert site.run("site").says("Mend: ")
    assert machine.engines() == before and machine.serves_exactly_what_is_committed()
    assert machine.sh(f"systemctl show -P TimeoutStopUSec sglang-{name}") == "1min 15s"
