"""The roles in a user's own plays, on one host. The tests run in order."""

import json

import pytest

from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site, service
from tools import checkout, testhost


@pytest.fixture(scope="module")
def machine():
    with testhost.up(f"roles-{checkout.TAG}") as host:
        dress(host)
        yield Machine(host)


@pytest.fixture(scope="module")
def site(machine, tmp_path_factory):
    return Site(tmp_path_factory.mktemp("roles"), {"one": machine.host}, promote_rollback_gates=False)


def role(name, **variables):
    name, _, entry = name.partition(":")
    return {"include_role": {"name": f"hearth.sglang.{name}", "tasks_from": entry or "main"}, "vars": variables}


def mark(name):
    return {"name": f"MARK {name}", "debug": {"msg": ""}}


def play(site, *tasks, first=(), options=()):
    """Runs one play of these tasks. Returns what was printed after each mark."""
    (site.folder / "own.yml").write_text(json.dumps([*first, {"hosts": "gpu", "gather_facts": False, "tasks": tasks}]))
    parts = site.run(str(site.folder / "own"), *options).output.partition("PLAY RECAP")[0].split("TASK [MARK ")
    return dict(part.split("]", 1) for part in parts[1:])


def version(number, **keys):
    return [service(served=f"v{number}", gpu=(number + 1) % 2, **keys)]


def test_each_role_does_its_part_alone_and_changes_nothing_the_second_time(site, machine):
    stages = {
        "preflight": [role("preflight")],
        "nvidia_driver": [role("nvidia_driver", nvidia_driver_manage=False)],
        "guard": [role("sglang_service")],  # before there is a build to make a unit of
        "checkpoint": [role("checkpoint:start"), role("checkpoint:wait")],
        "sglang_build": [role("sglang_build:start"), role("sglang_build:wait")],
        "router": [role("router")],
        "units": [role("sglang_service")],
        "promote": [role("promote")],
        "acceptance": [role("acceptance")],
        "prune": [role("promote:prune")],
    }
    tasks = [task for name, own in stages.items() for turn in (1, 2) for task in (mark(f"{name} {turn}"), *own)]
    said = play(site.want(*version(1)), *tasks, options=["--diff"])
    changing = ["guard", "checkpoint", "sglang_build", "router", "units", "promote"]
    assert [name for name, text in said.items() if "changed: [one]" in text] == [f"{name} 1" for name in changing]
    assert "Download and verify test/small" in said["preflight 2"] and "tool_calls" in said["acceptance 2"]
    assert (machine.answerer("chat"), machine.state["committed"]) == ("v1", 1)
    release = machine.release("chat")
    assert f"+{machine.sh('grep ^ExecStart= /etc/systemd/system/' + release['unit'])}" in said["units 1"]
    assert release["key"] not in "".join(said.values())


def test_a_failed_entry_fails_the_host_and_does_not_hold_back_the_next(site, machine):
    wrong = role("promote", sglang_services=version(2, faults="wrong_answer"))
    rescue = [mark("rescued"), {"debug": {"var": "ansible_failed_result.msg"}}]
    said = play(site, {"block": [wrong], "rescue": rescue}, mark("next"), role("promote", sglang_services=version(2)))
    assert "failed its direct" in said["rescued"]
    assert (machine.answerer("chat"), machine.state["committed"]) == ("v2", 2)


def test_after_site_yml_each_entry_is_its_own_change_and_a_rollback_goes_where_it_is_told(site, machine):
    said = play(
        site.want(*version(3)),
        mark("to 1"),
        role("promote:rollback", promote_rollback_to="1"),
        mark("again"),
        role("promote:rollback"),
        mark("v4"),
        role("promote", sglang_services=version(4)),
        role("promote", sglang_services=version(4, aliases=["chat", "more"])),
        first=[{"import_playbook": str(ROOT / "site.yml")}],
    )
    assert "generation 3 to generation 1" in said["to 1"]
    assert "Already rolled back" in said["again"] and "changed: [one]" not in said["again"]
    assert (machine.answerer("more"), machine.committed["number"]) == ("v4", 5)
    runs = [generation["run"] for generation in machine.state["generations"]]
    assert len(set(runs)) == len(runs)


def test_a_rollback_to_wrong_answers_keeps_serving_and_fails(site, machine):
    (first,) = machine.state["generations"][1]["services"].values()
    drop_in = machine.host.root / f"etc/systemd/system/sglang-{first['release']}.service.d"
    drop_in.mkdir()
    (drop_in / "fault.conf").write_text("[Service]\nEnvironment=DOUBLE_FAULTS=bad_sampler\n")
    machine.sh("systemctl daemon-reload; ! systemctl start hearth-rollback@1")
    assert "NOT PROVEN: chat failed its direct health gate" in machine.sh("journalctl -u hearth-rollback@1")
    again = site.refused("rollback", promote_rollback_gates=True)
    assert again.says("one: failed. Generation 1 serves chat (chat). NOT PROVEN: chat failed its direct health gate")
    assert machine.chat("chat")[0] == 200 and machine.release("chat")["served_name"] == "v1"


def test_a_refusal_of_other_folders_says_nothing_that_was_read_there(site):
    outcome = site.refused("site", hearth_state_dir="/data/hearth")
    assert outcome.says("this host's releases use /var/lib/hearth") and not outcome.says("Generation 0")
    assert not outcome.says("Plan:")
