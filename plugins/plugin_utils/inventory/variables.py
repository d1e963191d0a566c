"""Taking variables from Ansible: templated, free of its tags, and checked against the text that they came from."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultHelper

from ...module_utils.base.errors import HearthError
from . import values
from .problems import Problems
from .source import BaseLoader, Unquoted, read_text, repeated_keys, walk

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
        self._files: dict[str, dict[tuple[int, int, str], yaml.Node]] = {}
        self._from_a_vault: list[str] = []  # the flags and variables of the service that is being read

    def read(self, also: Sequence[str] = ()) -> dict[str, Any]:
        """Our variables, and any others that hold keys of a service, as plain Python values."""
        _require_places()
        self._refuse_misspelt()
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
        for name in self._vars if NAMES[0] not in self._vars else ():
            if name.lower().startswith("sg") and not name.startswith(ROLE_PREFIXES):
                for meant in difflib.get_close_matches(name.lower(), NAMES[:1], cutoff=0.9):
                    self._problems.error(str(name), f"Nothing reads this variable. Did you mean {meant}?")

    def _plain(self, value: Any, place: str) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, (int, float)):
            number = int(value) if isinstance(value, int) else float(value)
            node = self._node(value, "scalar")
            rewritten = node and node.tag.endswith((":int", ":float")) and node.value != str(number)
            return Unquoted(node.value) if rewritten and yaml.safe_load(node.value) == number else number
        if isinstance(value, Mapping):
            is_service = isinstance(value.get("name"), str) and place in ("sglang_services", "sglang_adopt")
            if is_service:
                place = f"service {value['name']}"
            node = self._node(value, "mapping")
            for _unused, complaint in repeated_keys(node) if node else ():
                self._problems.error(place, complaint)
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

    def _node(self, value: Any, kind: str) -> Any:
        """The YAML node that a value was made from, where Ansible knows the place."""
        path, line, column = _place(value)
        if not (path and line and column):
            return None
        if path not in self._files:
            self._files[path] = self._index(Path(path))
        return self._files[path].get((line - 1, column - 1, kind))

    def _index(self, path: Path) -> dict[tuple[int, int, str], yaml.Node]:
        try:
            nodes = list(walk(yaml.compose(read_text(path), BaseLoader)))
        except (HearthError, yaml.YAMLError):  # An INI file or a script: there is no YAML to look at.
            return {}
        for node in nodes:
            for key, complaint in repeated_keys(node) if isinstance(node, yaml.MappingNode) else ():
                if key in NAMES:
                    self._problems.error(str(path), complaint)
        return {(node.start_mark.line, node.start_mark.column, node.id): node for node in nodes}  # type: ignore[attr-defined,unused-ignore]


def _place(value: Any) -> tuple[str | None, int | None, int | None]:
    """The file, line and column of a value. Only a private part of Ansible tells them."""
    from ansible._internal._datatag._tags import Origin

    origin = Origin.get_tag(value)
    return (origin.path, origin.line_num, origin.col_num) if origin else (None, None, None)


def _require_places() -> None:
    """Without places `3.10` would become 3.1, and so another release: try them on a known text, and stop if wrong."""
    sample = DataLoader().load("a: {b: 3.10}", file_name="/sample.yml")["a"]
    try:
        works = (_place(sample), _place(sample["b"])) == (("/sample.yml", 1, 4), ("/sample.yml", 1, 8))
    except (ImportError, AttributeError, TypeError):
        works = False
    if not works:
        raise HearthError(
            "This ansible-core does not tell where a value was written, so a number such as 3.10 could be misread "
            "and restart a service. Use ansible-core 2.19 to 2.22, or upgrade hearth.sglang."
        )


def _string(value: Any) -> str:
    """A real `str`: Ansible's tagged strings return themselves from `str()`."""
    return "".join(list(str(value)))
