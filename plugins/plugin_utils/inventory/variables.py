"""Taking variables from Ansible: templated, and free of its tags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultHelper

from ...module_utils.base.errors import HearthError
from ...module_utils.base.spelling import closest, did_you_mean
from . import values
from .problems import Problems
from .source import misreadings

NAMES = (
    "sglang_services",
    "sglang_adopt",
    "sglang_idle_gpus",
    "sglang_cache_host_memory_gb",
    "sglang_cache_disk_gb",
    "sglang_recipe_paths",
    "sglang_node_address",
)
ROLE_PREFIXES = ("sglang_service_", "sglang_build_")


class Variables:
    def __init__(self, task_vars: Mapping[str, Any], templar: Any, problems: Problems) -> None:
        self._vars = task_vars
        self._templar = templar
        self._problems = problems
        self._from_a_vault: list[str] = []  # the flags and variables of the service that is being read

    def read(self, also: Sequence[str] = ()) -> dict[str, Any]:
        """Our variables, and any others that hold keys of a service, as plain Python values."""
        self._refuse_misspelt()
        for path in self._inventory_files():
            for complaint in misreadings(path, (*NAMES, *also)):
                self._problems.error(str(path), complaint)
        found = {}
        for name in (*NAMES, *also):
            if name in self._vars:
                with self._problems.at(name):
                    found[name] = self._plain(self._template(self._vars[name]), name)
        return found

    def node_address(self, host: str) -> str | None:
        """Where the other nodes reach an inventory host; None if there is no such host."""
        if host not in self._vars.get("groups", {}).get("all", ()):
            return None
        try:
            theirs = self._vars["hostvars"][host]
            return str(theirs.get("sglang_node_address") or theirs.get("ansible_host") or host)
        except AnsibleError as error:
            raise HearthError(f"The address of {host} cannot be worked out: {error}") from error

    def _template(self, value: Any) -> Any:
        try:
            return self._templar.template(value)
        except AnsibleError as error:
            fix = "Define what is missing, or mark text that only looks like Jinja with !unsafe."
            raise HearthError(f"{str(error).rstrip('.')}. {fix}") from error

    def _refuse_misspelt(self) -> None:
        """Any other slip is only warned of, by misspelt.py. This one would leave the host with nothing to serve."""
        if NAMES[0] in self._vars:
            return
        for name in self._vars:
            may_be_ours = name.lower().startswith("sg") and not name.startswith(ROLE_PREFIXES)
            if may_be_ours and (meant := closest(name.lower(), NAMES[:1], cutoff=0.9)):
                self._problems.error(str(name), f"Nothing reads this variable. {did_you_mean(meant)}")

    def _inventory_files(self) -> Iterator[Path]:
        """The inventory, and this host's files under group_vars and host_vars."""
        sources = [Path(each) for each in self._vars.get("ansible_inventory_sources", ())]
        places = [f"group_vars/{group}" for group in ("all", *self._vars.get("group_names", ()))]
        places.append(f"host_vars/{self._vars.get('inventory_hostname')}")
        if self._vars.get("inventory_file"):
            yield Path(self._vars["inventory_file"])
        folders = {Path(self._vars[name]) for name in ("inventory_dir", "playbook_dir") if self._vars.get(name)}
        for folder, place in product(sorted(folders.union(filter(os.path.isdir, sources))), places):
            named = [folder / f"{place}{suffix}" for suffix in ("", ".yml", ".yaml")]
            yield from filter(Path.is_file, [*named, *named[0].glob("**/*.y*ml")])

    def _plain(self, value: Any, place: str) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            return int(value)
        if isinstance(value, float):
            return float(value)
        if isinstance(value, Mapping):
            is_service = isinstance(value.get("name"), str) and place in ("sglang_services", "sglang_adopt")
            if is_service:
                place = f"service {value['name']}"
            inner = f"{place}." if ", " in place else f"{place}, "
            plain = {_string(key): self._plain(item, inner + str(key)) for key, item in value.items()}
            if is_service and self._from_a_vault:
                plain["secrets"], self._from_a_vault = [*values.items(plain.get("secrets")), *self._from_a_vault], []
            return plain
        if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
            return [self._plain(item, place) for item in value]
        if VaultHelper.get_ciphertext(value, with_tags=False):
            setting = re.match(r"service [^,]*, (?:env|args)\.([\w-]+)", place)
            if not setting:
                self._problems.error(place, "It comes from a vault. Only a value under `env` or `args` stays hidden.")
                return None
            self._from_a_vault.append(setting[1])
        return _string(value)


def _string(value: Any) -> str:
    """A real `str`: Ansible's tagged strings return themselves from `str()`."""
    return "".join(list(str(value)))
