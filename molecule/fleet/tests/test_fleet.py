"""The tests run in order. Batches are h1 (the canary), then h2 and h3, then h4."""

import re
from contextlib import ExitStack

import pytest

from tests.doubles import hub
from tests.doubles.gpu.install import uuids
from tests.rig import scenario
from tests.rig.load import Load
from tests.rig.machine import Machine, until
from tests.rig.site import Site, service
from tests.unit.docs import manual

FAULTS = "{{ faults | default('') }}"


@pytest.fixture(scope="module")
def fleet():
    return {name: Machine(host) for name, host in scenario.hosts().items()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    options = {"promote_batch_size": 2, "promote_rollback_gates": False, "sglang_service_lease": 30}
    return Site(tmp_path_factory.mktemp("site"), scenario.hosts(), **options)


def answerers(fleet, alias="chat"):
    return [machine.answerer(alias) for machine in fleet.values()]


def version(number, **keys):
    return service(served=f"v{number}", gpu=(number + 1) % 2, env={"DOUBLE_FAULTS": FAULTS}, **keys)


def big(served):
    return service("big", served, gpu=2, nodes=["h1", "h2"], allow_downtime=True, env={"DOUBLE_FAULTS": FAULTS})


def faulty(site, name, fault="wrong_answer"):
    for host, variables in site.hosts.items():
        variables["faults"] = fault if host == name else ""


def test_one_download_serves_all_hosts_at_one_commit(site, fleet):
    """The others have no hub, and take the checkpoint from h1's store."""
    site.want(version(1)).run("site", "--limit", "h1", "--tags", "checkpoint")
    fleet["h1"].sh("systemd-run --unit=mirror python3 -m http.server 8091 -d /var/lib/hearth/checkpoints")
    hub.make_model(fleet["h1"].host.root / "srv/hub/test/small", seed=9)  # the branch moves on
    for name in ("h2", "h3", "h4"):
        fleet[name].sh("systemctl disable --now hub")
        site.hosts[name]["checkpoint_mirrors"] = [f"http://{fleet['h1'].host.address}:8091"]
    site.run("site")
    assert answerers(fleet) == ["v1"] * 4
    assert len({machine.release("chat")["checkpoints"]["model"]["identity"] for machine in fleet.values()}) == 1
    assert len({machine.committed["run"] for machine in fleet.values()}) == 1


def test_a_run_with_nothing_to_do_still_checks_the_cards_that_must_stay_idle(site, fleet):
    outcome = site.run("site", sglang_idle_gpus=[2])
    assert outcome.changed() == 0 and outcome.says("h4: unchanged")
    card = uuids(fleet["h3"].host.root)[2]
    fleet["h3"].sh(f"systemd-run --unit=stranger --setenv=CUDA_VISIBLE_DEVICES={card} sleep 600")
    assert site.refused("site", sglang_idle_gpus=[2]).says("stranger.service")
    fleet["h3"].sh("systemctl stop stranger")


def test_a_balancer_on_a_gpu_host_answers_for_all_and_outlasts_a_dead_router(site, fleet):
    site.groups["balancer"] = ["h4"]
    try:
        assert site.run("site", "--tags", "balancer", "--limit", "h4").says("for h1, h2, h3, h4.")
        fleet["h1"].sh("systemctl stop hearth-router")
        front = Machine(fleet["h4"].host, 8080)
        with Load(front, "chat", topics=50) as load:
            until(lambda: len(load.answers) >= 20 or load.failures)
        assert load.failures == [] and front.request("GET", "/v1/models", key="wrong")[0] == 401
        again = site.run("site", "--tags", "balancer", "--limit", "h4")
        assert again.changed() == 0 and again.says("leaves out h1")
    finally:
        site.groups.clear()
        fleet["h1"].sh("systemctl start hearth-router")
        fleet["h4"].sh("systemctl stop hearth-prober")


def test_a_good_rollout_goes_batch_by_batch_and_no_caller_sees_a_failure(site, fleet):
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(machine, "chat", callers=1, pause=0.2)) for machine in fleet.values()]
        outcome = site.want(version(2)).run("site")
    assert [(load.failures, load.answerers) for load in loads] == [([], {"v1", "v2"})] * 4
    h1, h2, h3, h4 = (min(when for when, name in load.answers if name == "v2") for load in loads)
    assert h1 < min(h2, h3) and max(h2, h3) < h4
    with open(re.search(r"^Report: (.*)", outcome.output, re.M)[1]) as report:
        assert set(re.findall(r"\bh[1-4]\b", report.read())) >= set(fleet)


def test_maintenance_runs_tasks_while_health_fails_and_leaves_no_generation_and_no_drift(site, fleet):
    """tests/patchday has the reboots, the callers and the failures."""
    tasks, before = site.folder / "tasks.yml", fleet["h4"].state["committed"]
    tasks.write_text("- ansible.builtin.shell: curl -s 127.0.0.1:8000/health > /root/health\n")
    assert site.run("maintenance", "--limit", "h4", maintenance_tasks=str(tasks)).says("h4: maintained")
    assert "out_of_service" in fleet["h4"].sh("cat /root/health") and fleet["h4"].request("GET", "/health")[0] == 200
    outcome = site.run("status", "--limit", "h3,h4", status_fail_on_drift=True)
    assert re.search(rf"^h4 +serving +{before} ", outcome.output, re.M)


def test_a_bad_canary_stops_the_rollout_and_rollback_leaves_the_healthy_hosts_alone(site, fleet):
    faulty(site, "h1")
    engines = [machine.engines() for machine in fleet.values()][1:]
    assert site.want(version(3)).refused("site").says("h4: not started")
    assert site.run("rollback").says("nothing to undo")
    assert answerers(fleet) == ["v2"] * 4
    assert [machine.engines() for machine in fleet.values()][1:] == engines


@pytest.mark.long
def test_a_rollback_ends_a_rollout(site, fleet):
    faulty(site, "h1", "hang_on_start")
    run = site.start("site")
    until(lambda: (change := fleet["h1"].change) and change["steps"][change["done"]]["action"] == "start", 300)
    site.run("rollback")
    output = " ".join(run.communicate()[0].split())
    assert run.returncode and "has taken over this host" in output and "h4: not started" in output, output
    assert answerers(fleet) == ["v2"] * 4 and fleet["h1"].serves_exactly_what_is_committed()


@pytest.mark.long
def test_a_failure_in_the_second_batch_takes_the_finished_hosts_back_if_asked(site, fleet):
    faulty(site, "h3", "shifted_cache")
    outcome = site.refused("site", promote_undo_on_failure=True)
    assert outcome.says("are not the canary's")
    for line in ("h1: rolled back", "h2: rolled back", "h3: failed", "h4: not started"):
        assert outcome.says(line)
    assert answerers(fleet) == ["v2"] * 4


@pytest.mark.long
def test_a_host_lost_midway_is_reported_and_a_rollback_undoes_only_the_others(site, fleet):
    faulty(site, None)
    run = site.want(version(5)).start("site")
    until(lambda: (change := fleet["h2"].change) and change["done"] > 0, 300)
    fleet["h2"].sh("kill -9 $(pgrep -f '^sshd: root')", check=False)  # as if the controller had noticed at once
    fleet["h2"].host.power_off()
    output = run.communicate()[0]
    assert run.returncode and "h2: lost" in output, output
    without = site.refused("site")
    assert without.says("h2: unreachable") and without.says("h3: unchanged")
    guess = site.refused("rollback")
    assert guess.says("h2 could not be read") and guess.says("--limit h1,h3,h4 -e promote_rollback_change=")
    assert manual.is_like(manual.sample("docs/guides/fleet.md"), guess.output)
    fleet["h2"].host.boot()
    until(fleet["h2"].serves_exactly_what_is_committed)
    assert answerers(fleet) == ["v5", "v2", "v5", "v5"]

    site.run("rollback", "--limit", "h2,h3")
    assert answerers(fleet) == ["v5", "v2", "v2", "v5"]
    outcome = site.run("site", promote_reinstall=True, promote_reason="The fault was h2's.")
    assert answerers(fleet) == ["v5"] * 4
    assert fleet["h2"].committed["made_by"]["reason"] == "The fault was h2's."
    assert (outcome.changed("h1"), outcome.changed("h4")) == (0, 0)


@pytest.mark.long
def test_one_model_on_two_hosts_starts_fails_and_goes_back_as_one(site, fleet):
    pair, only = [fleet["h1"], fleet["h2"]], ("--limit", "h1,h2")

    def running():
        return [machine.release("big")["served_name"] for machine in pair if machine.serves_exactly_what_is_committed()]

    site.want(version(5), big("b1")).run("site", *only)
    assert [machine.answerer("big") for machine in pair] == ["b1", 404]

    faulty(site, "h1")
    site.want({**version(5), "env": {"DOUBLE_FAULTS": ""}}, big("b2"))
    assert site.refused("site", *only).says("h1, which serves the same model, did not get through")
    assert running() == ["b1", "b1"]

    faulty(site, "h2", "crash_on_start")
    outcome = site.refused("site", *only)
    assert outcome.says("h2, which serves the same model, did not get through") and outcome.says("CUDA out of memory")
    assert running() == ["b1", "b1"]

    faulty(site, None)
    site.run("site", *only)
    assert running() == ["b2", "b2"]
    assert site.refused("rollback", "--limit", "h2").says("shares a model with h1")
    assert site.run("rollback", promote_rollback_service="big").says("Skipped: it has no service 'big'")
    assert running() == ["b1", "b1"] and answerers(fleet) == ["v5"] * 4


@pytest.mark.long
def test_one_approval_commits_the_hosts_that_wait_for_it(site, fleet):
    options, waiting = {"promote_approval": "later", "promote_canary": 0}, [fleet["h3"], fleet["h4"]]
    outcome = site.want(version(6)).run("site", "--limit", "h3,h4", **options)
    change = re.search(r"promote_approve=(\S+)\.", outcome.output)[1]
    assert [machine.release("chat")["served_name"] for machine in waiting] == ["v5", "v5"]
    site.run("site", "--limit", "h3,h4", promote_approve=change, **options)
    assert [(machine.answerer("chat"), machine.committed["run"]) for machine in waiting] == [("v6", change)] * 2


@pytest.mark.long
def test_nodes_that_cannot_find_each_other_are_refused_before_anything_stops(site, fleet):
    engines = fleet["h1"].engines()
    site.want(version(5), big("b3"))
    outcome = site.refused("site", "--limit", "h1,h2", sglang_node_address="nowhere.invalid")
    assert outcome.says("nowhere.invalid cannot be resolved") and outcome.says("Set sglang_node_address")
    assert fleet["h1"].engines() == engines


@pytest.mark.long
def test_a_model_whose_rank_0_is_known_by_name_outlives_that_hosts_power_cut(site, fleet):
    """On rank 0 itself, the name means 127.0.1.1."""
    first, second = fleet["h1"], fleet["h2"]
    second.sh(f"echo {first.host.address} {first.host.name} >> /etc/hosts")
    site.hosts["h1"]["sglang_node_address"] = first.host.name
    site.want(version(5), big("b3")).run("site", "--limit", "h1,h2", sglang_service_watchdog_interval=2)
    assert first.answerer("big") == "b3"

    until(lambda: "keepalive" in second.sh(f"ss -tno state established dst {first.host.address}"), what="the tether")
    first.host.vanish()
    first.host.boot()
    until(lambda: first.answerer("big") == "b3", 120)
    assert "lost its rank 0, h1" in second.sh("journalctl -u hearth-guard")


def test_uninstall_removes_the_balancer(site, fleet):
    site.run("uninstall", "--limit", "h4", uninstall_confirm=True)
    left = "ls -d /etc/systemd/system/hearth-* /var/lib/hearth/router /run/hearth*; ss -Hltn sport = 8080"
    assert fleet["h4"].sh(left, check=False) == ""
