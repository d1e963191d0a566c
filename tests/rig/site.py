"""Running the real playbooks against test hosts, as a user would."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tools import checkout
from tools.testhost.inventory import host_vars

ROOT = Path(__file__).resolve().parents[2]
VARIABLES = yaml.safe_load(Path(__file__).with_name("variables.yml").read_text())


def service(name="chat", served="v1", gpu=0, faults="", **keys):
    """A service on the engine double. `served` tells its answers apart."""
    env = {**({"DOUBLE_FAULTS": faults} if faults else {}), **keys.pop("env", {})}
    gates = {gate: {"skip": "Not the subject here."} for gate in ("json", "vision", "retrieval", "speed")}
    gates["fidelity"] = {"replies": 3, "reply_tokens": 128, "long_tokens": 0}
    gates["health"] = {"max_tokens": 256}  # which spares the wait for a long reply
    return {
        "name": name,
        "model": "test/small",
        "engine": {"version": "0.0.1"},
        "served_name": served,
        "gpus": [gpu],
        "env": env,
        "gates": gates,
        **keys,
    }


@dataclass
class Outcome:
    status: int
    output: str

    def changed(self, host=None):
        rows = re.findall(r"^(\S+)\s+: ok=\d+\s+changed=(\d+)", self.output, re.M)
        assert rows, self.output
        return sum(int(count) for name, count in rows if host in (None, name))

    @property
    def tasks(self):
        """Those that the output names: without -v, the ones that change something or take long."""
        found = re.findall(
            r"^TASK \[(.*)\] \**$|^changed: \[\S+\] (\w.*)|^(?:\[\S+\] )?(.*) \.\.\.$", self.output, re.M
        )
        return ["".join(groups).rpartition(" : ")[2] for groups in found]

    def says(self, text):
        """However Ansible folded the lines."""
        return " ".join(text.split()) in " ".join(self.output.split())


class Site:
    def __init__(self, folder, hosts, user="root", **variables):
        """`hosts` maps inventory names to test hosts."""
        self.folder, self.variables = Path(folder), {**VARIABLES, **variables}
        self.groups = {}  # further ones, by the names of their hosts
        self.programs = Path(sys.executable).parent
        self.hosts = {name: host_vars(host, user) for name, host in hosts.items()}

    def want(self, *services, **variables):
        self.variables.update(sglang_services=list(services), **variables)
        return self

    @property
    def inventory(self):
        variables = {"promote_report_dir": str(self.folder / "evidence"), **self.variables}
        path = self.folder / "hosts.json"
        groups = {group: {"hosts": dict.fromkeys(names)} for group, names in self.groups.items()}
        path.write_text(json.dumps({"gpu": {"hosts": self.hosts, "vars": variables}, **groups}))
        return path

    @property
    def environment(self):
        inherited = {name: value for name, value in checkout.environment().items() if not name.startswith("ANSIBLE_")}
        return {**inherited, "ANSIBLE_CONFIG": str(ROOT / "ansible.cfg"), "ANSIBLE_NOCOLOR": "1"}

    def command(self, playbook, *options, **extra):
        path = ROOT / ("" if playbook in ("site", "rollback") else "playbooks") / f"{playbook}.yml"
        return [
            str(self.programs / "ansible-playbook"),
            str(path),
            "-i",
            str(self.inventory),
            "-e",
            json.dumps(extra),
            *options,
        ]

    def start(self, playbook, *options, **extra):
        return subprocess.Popen(
            self.command(playbook, *options, **extra),
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, playbook, *options, succeeds=True, quiet=False, **extra):
        process = self.start(playbook, *options, **extra)
        output = process.communicate(timeout=1500)[0]
        if process.returncode or not quiet:
            print(output)
        assert (process.returncode == 0) is succeeds, f"{playbook} ended with status {process.returncode}"
        return Outcome(process.returncode, output)

    def refused(self, playbook, *options, **extra):
        return self.run(playbook, *options, succeeds=False, **extra)


class GalaxySite(Site):
    """Runs the playbooks by their full names with Ansible's default settings: no pipelining, and JSON for errors."""

    @property
    def environment(self):
        empty = self.folder / "empty.cfg"
        empty.touch()
        ours = {"ANSIBLE_CONFIG": str(empty), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
        return {**super().environment, **ours}

    def command(self, playbook, *options, **extra):
        program, _path, *rest = super().command(playbook, *options, **extra)
        return [program, f"hearth.sglang.{playbook}", *rest]
