"""A host that a released version set up, taken over by this one."""

import json
import subprocess

import pytest

from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site, service
from tools import checkout, testhost

RELEASED = {"0.1.1": "b9a6906", "0.2.0": "d250a13"}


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


@pytest.fixture(params=RELEASED)
def released(tmp_path, request):
    commit = RELEASED[request.param]
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.skip(f"This checkout's history lacks the released commit {commit}. Fetch all of it.")
    archive = subprocess.check_output([*git, "archive", "--prefix=released/", commit])
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    return tmp_path / "released"


def test_an_upgrade_announces_its_restart_and_keeps_the_way_back(tmp_path, released):
    with testhost.up(f"upgrade-{checkout.TAG}") as host:
        dress(host)
        machine, old, new = Machine(host), ReleasedSite(tmp_path, {"one": host}), Site(tmp_path, {"one": host})
        old.root = released
        old.want(service(served="v1")).run("site")
        second = service(served="v2", gpu=1, model="/srv/hub/test/small")
        old.want(second).run("site")
        assert "shield" not in machine.release("chat")  # the released code did that

        def router():
            return machine.sh("systemctl show -P MainPID hearth-router")

        engines, history, nginx = machine.engines(), machine.state["generations"], router()
        warned = new.want(second).run("status")
        assert warned.says("runs without the safety fixes") and warned.says("the routes lack")
        refused = new.refused("site")
        assert refused.says("since it gains shield: version 1 of the safety fixes") and refused.says("allow_downtime")
        assert refused.says("Reload the router") and machine.engines() == engines
        assert new.refused("site", "--tags", "promote", allow_downtime=True).says("add the tag router")

        new.run("site", allow_downtime=True)
        assert (machine.state["generations"][:-1], router(), machine.answerer("chat")) == (history, nginx, "v2")
        assert len(machine.sh("ls -d /opt/hearth/builds/*/").split()) == 1  # so its kernels stay compiled
        assert json.loads(machine.request("GET", "/v1/models/chat")[1])["max_model_len"] == 65536
        (left,) = [line for line in new.run("status").output.splitlines() if line.startswith("WARNING: ")]
        assert "systemctl restart hearth-router" in left
        assert machine.sh("systemctl is-active hearth-guard") == "active"

        mark = machine.sh("ls /opt/hearth/builds/*/env/lib/*/site-packages/sglang/srt/mark.py")
        machine.sh(f"echo '# mine' >> {mark}")
        assert new.run("rollback", promote_rollback_to=1).says(f"{mark} was edited. Only site.yml can make it again")
        assert (machine.state["committed"], machine.answerer("chat")) == (1, "v1")
        machine.sh("touch -d tomorrow /srv/hub/test/small/config.json; ! systemctl start hearth-rollback@2")
        assert "small, has changed since it was proven" in machine.sh("journalctl -u hearth-rollback@2")
        assert (machine.state["committed"], machine.answerer("chat")) == (2, "v2")
        assert machine.serves_exactly_what_is_committed()
