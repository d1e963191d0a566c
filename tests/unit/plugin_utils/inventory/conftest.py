"""Inventories go through Ansible's own YAML loader and templar, as they do in a play."""

import textwrap

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.spelling import canonical
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import wanted_from_vars


class Inventory:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def wanted(self, content, host="h1", **more):
        loader = DataLoader()
        path = self.write("group_vars/all.yml", content)
        variables = loader.load_from_file(str(path), trusted_as_template=True) or {}
        task_vars = {**variables, "inventory_dir": str(self.folder), "inventory_hostname": host, **more}
        return wanted_from_vars(task_vars, Templar(loader, task_vars))

    def refusal(self, content, **more):
        with pytest.raises(HearthError) as caught:
            self.wanted(content, **more)
        return str(caught.value)

    @staticmethod
    def one(keys):
        """An inventory of one service; its model is org/model unless `keys` give one, or a recipe."""
        lines = textwrap.dedent(keys).strip().splitlines()
        if not any(line.startswith(("model:", "recipe:")) for line in lines):
            lines.append("model: org/model")
        return "sglang_services:\n  - name: primary\n" + "".join(f"    {line}\n" for line in lines)

    def service(self, keys=""):
        (service,) = self.wanted(self.one(keys))["services"]
        return service

    def started_with(self, keys, version="0.5.23"):
        """The service's flags as a host spells them for a build of this version."""
        return canonical(shipped.description(version), self.service(keys)["args"])


@pytest.fixture
def inventory(tmp_path):
    return Inventory(tmp_path)
