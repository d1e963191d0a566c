"""A host that an earlier version set up, taken over by this one, whose lock, patch and default version have moved."""

import json
import re
import subprocess

import pytest

from tests.doubles import wheelhouse
from tests.rig import site
from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site
from tools import checkout, testhost

COMMITS = {"0.1.1": "b9a6906", "0.2.0": "d250a13"}


def service(**keys):
    """It names only gates that every version has."""
    return site.service(gates={gate: {"skip": "Not the subject here."} for gate in ("retrieval", "speed")}, **keys)


class OtherSite(Site):
    """Runs the playbooks of another checkout."""

    def __init__(self, root, hosts):
        super().__init__(root.parent, hosts)
        self.root = root

    @property
    def environment(self):
        ours = super().environment
        return {
            **ours,
            **{name: ours[name].replace(str(ROOT), str(self.root)) for name in ("ANSIBLE_CONFIG", "PYTHONPATH")},
        }

    def command(self, playbook, *options, **extra):
        program, path, *rest = super().command(playbook, *options, **extra)
        return [program, path.replace(str(ROOT), str(self.root)), *rest]


def earlier(folder, version):
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", COMMITS[version]], capture_output=True).returncode:
        pytest.skip(f"This checkout's history lacks the commit of {version}. Fetch all of it.")
    archive = subprocess.check_output([*git, "archive", "--prefix=earlier/", COMMITS[version]])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "earlier"


@pytest.fixture
def improved(tmp_path):
    """Today's collection, with a lock and a default patch for the engine double."""
    root = tmp_path / "improved"
    checkout.copy_to(root, leave_out=("tests", "docs", "molecule"))
    (root / "locks/sglang-0.0.1.txt").write_text("sglang==0.0.1\n")
    (root / "patches/redact-api-keys/0.0.1.patch").write_text(f"Fits: 0.0.1\n{wheelhouse.patch()}")
    return root


def formats(machine):
    places = "/etc/hearth/host.* /var/lib/hearth/state.json /var/lib/hearth/releases/*/release.json"
    return set(re.findall(r'(?m)^ "format": (\d)', machine.sh(f"cat {places}")))


def pid(machine, unit):
    return machine.sh(f"systemctl show -P MainPID hearth-{unit}")


@pytest.mark.parametrize("version", [pytest.param("0.1.1", marks=pytest.mark.long), "0.2.0"])
def test_an_upgrade_announces_its_restart_and_keeps_the_way_back(tmp_path, improved, version):
    root = earlier(tmp_path, version)
    with testhost.up(f"upgrade-{checkout.TAG}") as host:
        dress(host)
        machine, old, new = Machine(host), OtherSite(root, {"one": host}), OtherSite(improved, {"one": host})
        old.want(service(served="v1")).run("site")
        second = service(served="v2", gpu=1, model="/srv/hub/test/small")
        old.want(second).run("site")
        assert "shield" not in machine.release("chat")  # the released code did that

        guard = pid(machine, "guard")
        new.want(second).run("rollback")  # the very first thing, and then the earlier code takes it back
        assert (machine.answerer("chat"), formats(machine), machine.state["left"]) == ("v1", {"1"}, 2)
        machine.sh("systemctl start hearth-rollback@2")
        assert (machine.answerer("chat"), pid(machine, "guard")) == ("v2", guard)

        files, history, nginx = machine.fingerprint(), machine.state["generations"], pid(machine, "router")
        evidence = machine.sh("sha256sum /var/lib/hearth/evidence/*/record.json")
        warned = new.run("status")
        assert warned.says("runs without the safety fixes") and warned.says("are an earlier version's")
        refused = new.refused("site")
        assert refused.says("since it gains shield: version 1 of the safety fixes.") and refused.says("allow_downtime")
        assert refused.says("Reload the router") and refused.says("chat stays on what it first used")
        assert new.refused("site", "--tags", "promote", allow_downtime=True).says("add the tag router")
        assert machine.fingerprint() == files

        new.run("site", allow_downtime=True)
        assert [each["time"] for each in machine.state["generations"][:-1]] == [each["time"] for each in history]
        assert (pid(machine, "router"), machine.answerer("chat"), formats(machine)) == (nginx, "v2", {"2"})
        assert machine.sh("sha256sum /var/lib/hearth/evidence/*/record.json").startswith(evidence)
        assert len(machine.sh("ls -d /opt/hearth/builds/*/").split()) == 1  # so its kernels stay compiled
        assert json.loads(machine.request("GET", "/v1/models/chat")[1])["max_model_len"] == 65536
        (left,) = [line for line in new.run("status").output.splitlines() if line.startswith("WARNING: ")]
        assert "systemctl restart hearth-router" in left
        assert machine.sh("systemctl is-active hearth-guard") == "active"
        assert "Upgrade the collection" not in machine.sh("journalctl -u hearth-guard")

        mark = machine.sh("ls /opt/hearth/builds/*/env/lib/*/site-packages/sglang/srt/mark.py")
        machine.sh(f"echo '# mine' >> {mark}")
        assert new.run("rollback", promote_rollback_to=1).says(f"{mark} was edited. Only site.yml can make it again")
        assert (machine.state["committed"], machine.answerer("chat")) == (1, "v1")
        machine.sh("touch -d tomorrow /srv/hub/test/small/config.json; ! systemctl start hearth-rollback@2")
        assert "small, has changed since it was proven" in machine.sh("journalctl -u hearth-rollback@2")
        assert (machine.state["committed"], machine.answerer("chat")) == (2, "v2")
        assert machine.serves_exactly_what_is_committed()


def test_a_change_that_waits_for_approval_meets_the_new_gates_with_no_restart(tmp_path, improved):
    root, releases = earlier(tmp_path, "0.2.0"), improved / "plugins/module_utils/model/release.py"
    releases.write_text(re.sub(r"(?m)^SHIELD = \d+", "SHIELD = 0", releases.read_text()))  # as if it had no safety fix
    with testhost.up(f"upgrade-{checkout.TAG}") as host:
        dress(host)
        machine, old, new = Machine(host), OtherSite(root, {"one": host}), OtherSite(improved, {"one": host})
        waiting = old.want(service()).run("site", promote_approval="later")
        change, engines = re.search(r"promote_approve=(\S+)\.", waiting.output)[1], machine.engines()

        assert new.want(service()).refused("site", promote_approve=change).says("prove it again")
        assert (machine.answerer("chat"), machine.engines(), formats(machine)) == ("v1", engines, {"2"})
        assert new.run("site").says("fidelity passed")
        assert (machine.state["committed"], machine.engines(), formats(machine)) == (1, engines, {"2"})
        assert new.run("site").says("a newer list of default patches for SGLang 0.0.1, lock of SGLang 0.0.1")
        assert (machine.state["committed"], machine.engines(), bool(machine.state["texts"])) == (1, engines, True)

        moved = new.run("site", "--check", "--diff", hearth_update_pins=True)
        assert moved.says("loses engine: SGLang 0.0.1; gains engine: SGLang 0.0.1 with redact-api-keys")
        assert machine.release("chat")["engine"]["build"] not in moved.output
