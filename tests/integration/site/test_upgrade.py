"""A host that the released version set up, taken over by this one."""

import subprocess

import pytest

from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site, service
from tools import checkout, testhost

RELEASED = "b9a6906"


class ReleasedSite(Site):
    """Runs the playbooks of another checkout."""

    root = ROOT

    @property
    def environment(self):
        ours = super().environment
        return {
            **ours,
            **{name: ours[name].replace(str(ROOT), str(self.root)) for name in ("ANSIBLE_CONFIG", "PYTHONPATH")},
        }

    def command(self, playbook, *options, **extra):
        program, _path, *rest = super().command(playbook, *options, **extra)
        return [program, str(self.root / f"{playbook}.yml"), *rest]


@pytest.fixture
def released(tmp_path):
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", RELEASED], capture_output=True).returncode:
        pytest.skip(f"This checkout's history lacks the released commit {RELEASED}. Fetch all of it.")
    archive = subprocess.check_output([*git, "archive", "--prefix=released/", RELEASED])
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    return tmp_path / "released"


def test_an_upgrade_restarts_nothing_and_keeps_the_way_back(tmp_path, released):
    with testhost.up(f"upgrade-{checkout.TAG}") as host:
        dress(host)
        machine, old, new = Machine(host), ReleasedSite(tmp_path, {"one": host}), Site(tmp_path, {"one": host})
        old.root = released
        old.want(service(served="v1")).run("site")
        second = service(served="v2", gpu=1, model="/srv/hub/test/small")
        old.want(second).run("site")
        assert machine.sh("ls /opt/hearth/agent/current/hearth/steps/execute.py")  # the released code did that

        def what_must_stay():
            units = machine.sh("cat /etc/systemd/system/sglang-*.service")
            workers = machine.sh("pgrep -P $(systemctl show -P MainPID hearth-router)")
            return machine.engines(), machine.state["committed"], machine.state["generations"], units, workers

        before = what_must_stay()
        new.want(second).run("site")
        assert machine.sh("ls /opt/hearth/agent/current/hearth/protocol.py")
        assert what_must_stay() == before
        assert machine.answerer("chat") == "v2"
        assert machine.sh("systemctl is-active hearth-guard") == "active"

        mark = machine.sh("ls /opt/hearth/builds/*/env/lib/*/site-packages/sglang/srt/mark.py")
        machine.sh(f"echo 'raise SystemExit(1)' >> {mark}")
        assert new.run("rollback").says(f"{mark} was edited. The edits are kept")
        assert (machine.state["committed"], machine.answerer("chat")) == (1, "v1")
        machine.sh("touch -d tomorrow /srv/hub/test/small/config.json; ! systemctl start hearth-rollback@2")
        assert "small, has changed since it was proven" in machine.sh("journalctl -u hearth-rollback@2")
        assert (machine.state["committed"], machine.answerer("chat")) == (2, "v2")
        assert machine.serves_exactly_what_is_committed()
