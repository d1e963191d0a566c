"""A run in which no host gets anywhere still ends with its summary and stats, and fails. No host is needed."""

import json
import subprocess

import pytest

from tests.rig.site import GalaxySite, Outcome, Site, service

SSH = "#!/bin/sh\necho 'ssh: connect to host: No route to host' >&2\nexit 255\n"
SCAFFOLDING = ("PLAY [", "TASK [", "ok: [", "skipping:", "included:", "fatal:", "[ERROR]", "Origin:")
MISTAKES = {"a": {"router_port": "eighty"}, "b": {"promote_batch_size": "half"}, "c": {"promote_approve": "../yes"}}


@pytest.mark.parametrize(
    ("playbook", "hosts", "status", "said"),
    [
        ("site", MISTAKES, 2, ["a: failed", "router_port", "b: failed", "batch_size is 'half'", "approve is '../yes'"]),
        ("site", {"a": {}, "b": {}}, 4, ["a: unreachable", "b: unreachable", "No route to host"]),
        ("site", {"a": {}, "b": MISTAKES["b"]}, 4, ["a: unreachable", "b: failed", "batch_size is 'half'"]),
        ("rollback", {"a": {}}, 4, ["a: unreachable"]),
    ],
)
def test_the_summary_and_stats_outlive_the_last_host(tmp_path, playbook, hosts, status, said):
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    site = Site(tmp_path, {}, ansible_ssh_executable=str(tmp_path / "ssh")).want(service())
    site.hosts = hosts
    environment = {**site.environment, "ANSIBLE_SHOW_CUSTOM_STATS": "1"}
    done = subprocess.run(site.command(playbook), env=environment, capture_output=True, text=True, input="")
    print(done.stdout, done.stderr)
    outcome = Outcome(done.returncode, done.stdout)
    assert outcome.status == status
    assert [text for text in said if not outcome.says(text)] == []
    told = done.stdout.partition("CUSTOM STATS")[0]
    assert told.count("'half'") == (hosts.get("b") == MISTAKES["b"]) and told.count("\n  Failed to connect") <= 1
    assert [word for word in SCAFFOLDING if word in told + done.stderr] == []
    stats = outcome.output.partition("CUSTOM STATS")[2]
    assert "hearth:" in stats and stats.count("proven: false") == len(hosts)


def test_with_no_ansible_cfg_a_refusal_is_plain_text_and_other_tasks_are_shown_as_usual(tmp_path):
    site = GalaxySite(tmp_path, {}, router_port="eighty").want(service())
    site.hosts = {"a": {}}
    own = {"hosts": "gpu", "gather_facts": False, "tasks": [{"name": "Mine", "set_fact": {"mine": 1}}]}
    (tmp_path / "own.yml").write_text(json.dumps([own, {"import_playbook": "hearth.sglang.validate"}]))
    command = [site.programs / "ansible-playbook", tmp_path / "own.yml", "-i", site.inventory]
    done = subprocess.run(command, env=site.environment, capture_output=True, text=True, input="")
    mine, _, ours = done.stdout.partition("ok: [a]")
    assert done.returncode == 2 and "TASK [Mine]" in mine
    assert ours.count("router_port") == 1 and "\n  - router_port must be a whole number.\n" in ours
    assert "TASK [" not in ours and "Origin:" not in ours + done.stderr
    as_json = {**site.environment, "ANSIBLE_CALLBACK_RESULT_FORMAT": "json"}
    asked = subprocess.run(command, env=as_json, capture_output=True, text=True, input="").stdout
    assert "router_port" in json.loads(asked.partition("FAILED! => ")[2].splitlines()[0])["msg"]
    assert "Resolve each service, and check every variable" in site.refused("validate", "-v").tasks
    assert "Origin:" not in site.refused("site", "--limit", "a:!a").output
