"""Two servers that were made by hand are adopted, replaced by one, and brought back. The tests run in order."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from tests.doubles.gpu import install as fake_gpus
from tests.rig import scenario
from tests.rig.load import Load
from tests.rig.machine import Machine
from tests.rig.site import ROOT, Site, service

ALIASES = ["llm.primary", "vision.general", "vision.ocr"]
ADOPT = [
    {"name": "fp8", "unit": "old-fp8", "port": 9001, "served_name": "fp8", "gpus": [0], "aliases": ALIASES[:1]},
    {"name": "bf16", "unit": "old-bf16", "port": 9002, "served_name": "bf16", "gpus": [1], "aliases": ALIASES[1:]},
]
HAND_MADE = """\
[Service]
Environment=CUDA_VISIBLE_DEVICES={uuid}
ExecStart=/usr/bin/python3 /srv/double/engine.py --host 127.0.0.1 --port {port} --served-model-name {served_name} \
  --fault like_vllm
[Install]
WantedBy=multi-user.target
"""


@pytest.fixture(scope="module")
def ssh():
    return scenario.over_ssh("one")


@pytest.fixture(scope="module")
def machine():
    host = scenario.hosts()["one"]
    shutil.copytree(ROOT / "tests/doubles", host.root / "srv/double", dirs_exist_ok=True)
    for old, uuid in zip(ADOPT, fake_gpus.uuids(host.root)):
        (host.root / f"etc/systemd/system/{old['unit']}.service").write_text(HAND_MADE.format(uuid=uuid, **old))
    host.run(["systemctl", "enable", "--now", "old-fp8", "old-bf16"])
    return Machine(host)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"), scenario.hosts())


def answerers(machine):
    return [machine.answerer(alias) for alias in ALIASES]


def test_one_release_replaces_two_adopted_servers_once_a_person_approves(ssh, site, machine):
    site.want(service("primary", "new", aliases=ALIASES), sglang_adopt=ADOPT, sglang_idle_gpus=[1])
    outcome = site.run("site", allow_downtime=True, promote_approval="prompt")  # with no terminal, it stays pending
    change = re.search(r"promote_approve=(\S+)\.", outcome.output)[1]
    assert machine.state["committed"] == 1
    assert answerers(machine) == ["new"] * 3
    assert ssh.service("old-bf16").is_running  # the way back stays warm

    assert site.run("site", promote_approval="later").changed() == 0
    site.run("site", promote_approval="later", promote_approve=change)
    assert (machine.state["committed"], machine.committed["run"]) == (2, change)
    for old in ("old-fp8", "old-bf16"):
        assert not ssh.service(old).is_running and not ssh.service(old).is_enabled


def test_the_split_rollback_never_takes_vision_down(ssh, site, machine):
    with Load(machine, "vision.general") as vision, Load(machine, "llm.primary", callers=1) as primary:
        tasks = site.run("rollback").tasks
    assert (vision.failures, vision.answerers) == ([], {"new", "bf16"})
    assert {status for _time, status, _text in primary.failures} == {503}
    order = [
        next(n for n, task in enumerate(tasks) if task.startswith(start))
        for start in ("Route vision", "Stop primary", "Start fp8")
    ]
    assert order == sorted(order)
    assert answerers(machine) == ["fp8", "bf16", "bf16"]
    assert ssh.service("old-fp8").is_enabled
    assert machine.engines() == {}


def test_a_person_approves_at_the_prompt_having_seen_the_evidence(site, machine):
    site.want(service("primary", "v3", gpu=2, aliases=ALIASES[:1]), service("extra", "e1", gpu=1), sglang_idle_gpus=[])
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *site.command("site", promote_approval="prompt", allow_downtime=True)]
    process = subprocess.Popen(command, env=site.environment, stdin=theirs, stdout=theirs, stderr=theirs)
    seen = ""
    while process.poll() is None:
        if select.select([ours], [], [], 1)[0]:
            seen += os.read(ours, 65536).decode()
        elif "Answer yes or no" in seen and machine.change and machine.change["pending"]:
            os.write(ours, b"yes\r")
    print(seen)
    assert process.returncode == 0
    assert re.search(r"primary +health +passed", seen.partition("Answer yes or no")[0])
    assert (machine.state["committed"], machine.answerer("vision.ocr")) == (3, 404)  # bf16's card went to `extra`
    assert machine.serves_exactly_what_is_committed()


def test_uninstalling_shows_its_plan_and_then_gives_the_adopted_servers_back(ssh, site, machine):
    machine.sh("touch /var/cache/hearth/mine")
    before = machine.fingerprint()
    outcome = site.run("uninstall")
    assert outcome.says("Give back old-bf16") and outcome.changed() == 0 and machine.fingerprint() == before

    site.run("uninstall", uninstall_confirm=True)
    for old in ADOPT:
        assert ssh.service(old["unit"]).is_enabled and machine.sh(f"curl -sf localhost:{old['port']}/v1/models")
    find = "find /etc /opt /run /var -xdev '(' -name '*hearth*' -o -name 'sglang*' ')' -not -path '/var/log/*' -prune"
    assert sorted(machine.sh(find).split()) == ["/var/cache/hearth", "/var/lib/hearth"]
    assert machine.sh("ls -A /var/lib/hearth").split() == ["checkpoints", "evidence"]
    assert not machine.sh("getent passwd sglang hearth-router; systemctl list-units -q --all 'hearth*' 'sglang*'")

    site.run("uninstall", uninstall_confirm=True, uninstall_weights=True, uninstall_evidence=True)
    assert machine.sh("find /var/lib/hearth /var/cache/hearth -mindepth 1", check=False) == "/var/cache/hearth/mine"
