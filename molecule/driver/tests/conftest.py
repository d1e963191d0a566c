"""Each file tells one host's story, so its tests run in order."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.doubles.driver import machine as fake
from tools import testhost

SCENARIO = Path(__file__).parents[1]
INVENTORY = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "inventory/testhosts.json")


@dataclass
class Run:
    state: str  # nvidia_driver_result.state, or "failed"
    changed: bool
    output: str


class Machine:
    def __init__(self, name: str) -> None:
        self.name = name
        self.host = testhost.get(json.loads(INVENTORY.read_text())["gpu"]["hosts"][name]["testhost_name"])
        self.root = self.host.root
        self.hardware = self.root / fake.TOP

    def play(self, *options: str, **settings: object) -> Run:
        variables = json.dumps({f"nvidia_driver_{name}": value for name, value in settings.items()})
        playbook = [Path(sys.executable).with_name("ansible-playbook"), SCENARIO / "role.yml"]
        done = subprocess.run(
            [*playbook, "-i", INVENTORY, "--limit", self.name, "-e", variables, *options],
            env={**os.environ, "ANSIBLE_CALLBACK_RESULT_FORMAT": "json", "ANSIBLE_FORCE_COLOR": "0", "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        print(done.stdout)
        state = "failed" if done.returncode else re.findall(r"RESULT (\w+):", done.stdout)[0]
        return Run(state, "changed=0 " not in done.stdout, done.stdout)

    def uninstall(self) -> None:
        playbook = [Path(sys.executable).with_name("ansible-playbook"), SCENARIO.parents[1] / "playbooks/uninstall.yml"]
        options = ["-i", INVENTORY, "--limit", self.name, "-e", "uninstall_confirm=true uninstall_driver=true"]
        subprocess.run([*playbook, *options], stdin=subprocess.DEVNULL, check=True, timeout=600)

    def refuses(self, words: str, *options: str, **settings: object) -> Run:
        """The role fails with these words, and the driver and its configuration are as they were."""
        before = self.snapshot()
        run = self.play(*options, **settings)
        assert run.state == "failed"
        assert words in run.output
        assert self.snapshot() == before
        return run

    def sh(self, script: str) -> str:
        return self.host.run(["sh", "-ec", script]).stdout.strip()

    def packages(self) -> dict[str, str]:
        """Everything of NVIDIA's that is fully installed."""
        dpkg = "dpkg-query -Wf '${db:Status-Status} ${Package} ${Version}\\n' | sed -n 's/^installed //p'"
        listing = self.sh("rpm -qa --qf '%{name} %{version}\\n'" if self.name == "rhel" else dpkg)
        return dict(line.split() for line in listing.splitlines() if re.search("nvidia|libcuda|libnv", line))

    def versions(self) -> set[str]:
        return {version.split("-")[0] for version in self.packages().values()}

    def loaded(self) -> str:
        return self.sh("cat /proc/driver/nvidia/version 2>/dev/null || true")

    def snapshot(self) -> tuple[dict[str, str], str]:
        places = "/etc/apt/preferences.d/*driver /etc/dnf/plugins/*.list /etc/modprobe.d/* /lib/modules/*/updates/*/*"
        return self.packages(), self.sh(f"md5sum {places} 2>/dev/null || true")

    def api(self, **settings: object) -> list:
        """What site.yml asks before it includes the role."""
        self.sh("mkdir -p /opt/library")
        library = SCENARIO.parents[1] / "plugins/module_utils"
        subprocess.run(["cp", "-ru", library, self.root / "opt/library"], check=True)
        script = (
            "import json, sys; sys.path.insert(0, '/opt/library')\n"
            "from module_utils.provision.driver import api; from module_utils.provision.gpu.facts import gather\n"
            f"asked = ({settings!r}, gather(False))\n"
            "print(json.dumps([api.needs_work(*asked), [finding['code'] for finding in api.check(*asked)]]))"
        )
        return json.loads(self.host.run(["python3", "-c", script]).stdout)


@pytest.fixture(scope="module")
def machine(request) -> Machine:
    return Machine(request.module.HOST)
