"""Reading the roles' variables as their argument specs define them, and packing what a host is sent."""

from __future__ import annotations

import base64
import functools
import gc
import glob
import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils.base.errors import HearthError
from ..module_utils.model.protocol import Inventory
from ..module_utils.provision.router.sources import read_sources
from . import misspelt, mistakes, shipped
from .inventory.api import wanted_from_vars
from .inventory.engines import DEFAULT_VERSION

ROOT = Path(__file__).resolve().parents[2]
HOST_CODE = ROOT / "plugins/module_utils"
HOST_WIDE = Path(__file__).with_name("variables.yml")
COMPARISON = Path(__file__).with_name("compare") / "variables.yml"
SENT_TO_HOST = ("checkpoint", "cuda", "nvidia_driver", "promote", "router", "sglang_build")
ROLES = (*SENT_TO_HOST, "preflight", "sglang_service")  # those that site.yml runs
TYPES = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "str": "a text",
    "path": "a path",
    "list": "a list",
    "dict": "a mapping",
}


class Settings:
    """The variables of one host. No role needs to have been included."""

    def __init__(self, task_vars: Mapping[str, Any], templar: Any) -> None:
        self.task_vars, self.templar = task_vars, templar

    def role(self, name: str) -> dict[str, Any]:
        """A role's variables, checked and with defaults, without their prefix."""
        return self._read(_spec_file(name), f"{name}_")

    def comparison(self) -> dict[str, Any]:
        return self._read(COMPARISON, "compare_")

    def slips(self, task: Any, rollback: bool = False) -> list[misspelt.Slip]:
        """The variables that look like ours and are not."""
        return misspelt.find(self.task_vars, task.get_variable_manager().extra_vars, known_variables(), rollback)

    def report_dir(self) -> Path:
        return Path(self.role("promote")["report_dir"]).expanduser().absolute()

    def wide(self, prefix: str) -> dict[str, Any]:
        """Those with this prefix of the variables that belong to no role, without it."""
        return self._read(HOST_WIDE, prefix)

    def layout(self) -> dict[str, str]:
        wide = self.wide("hearth_")
        mistakes.check_folders(wide)
        return {name: wide[f"{name}_dir"] for name in mistakes.ROOTS}

    def inventory(self, pins: dict[str, str], restart: list[str], pinned: Mapping[str, str] | None = None) -> Inventory:
        """Raises one HearthError with every mistake that takes no host to see. validate.yml is a call of this."""
        wrong: dict[str, str] = {}
        roles = {name: self._sound(_spec_file(name), f"{name}_", wrong) for name in ROLES}
        roles["hearth"], wide = self._sound(HOST_WIDE, "hearth_", wrong), self._sound(HOST_WIDE, "", wrong)
        found = list(wrong.values())
        for mistake in mistakes.find(roles):
            if not any(name in mistake for name in wrong):  # or it may only follow from the default in its place
                found.append(mistake)
        try:
            wanted = wanted_from_vars(self.task_vars, self.templar, pinned)
        except HearthError as error:
            raise HearthError(f"{error}\n{_listed(found)}" if found else str(error)) from None
        found += mistakes.beside_services(roles, wanted)
        if found:
            raise HearthError(_listed(found))
        roles["router"]["sources"] = read_sources()
        for reason in ("accept_slower", "accept_shift"):
            roles["promote"][reason] = roles["promote"][reason].strip()
        return {
            "wanted": wanted,
            "config": {**roles["sglang_service"], "layout": self.layout(), "ignore": roles["preflight"]["ignore"]},
            "settings": {name: roles[name] for name in SENT_TO_HOST},
            "agent": agent_digest(),
            "pins": pins,
            "restart": restart,
            "knows_pins": False,
            "update_pins": wide["hearth_update_pins"],
            "update_gpu_pins": wide["hearth_update_gpu_pins"],
            "allow_downtime": wide["allow_downtime"],
        }

    def _read(self, spec_file: Path, prefix: str) -> dict[str, Any]:
        wrong: dict[str, str] = {}
        values = self._sound(spec_file, prefix, wrong)
        if wrong:
            raise HearthError(_listed(list(wrong.values())))
        return values

    def _sound(self, spec_file: Path, prefix: str, wrong: dict[str, str]) -> dict[str, Any]:
        """The variables with this prefix, without it. One that breaks its spec goes into `wrong`, for its default."""
        options = {name: spec for name, spec in _options(spec_file).items() if name.startswith(prefix)}
        values = ArgumentSpecValidator(options).validate({}).validated_parameters
        for name, spec in options.items():
            try:
                if name in self.task_vars:
                    values[name] = self._given(name, spec)
            except HearthError as error:
                wrong[name] = str(error)
        return {name.removeprefix(prefix): value for name, value in values.items()}

    def _given(self, name: str, spec: dict[str, Any]) -> Any:
        try:
            value = json.loads(json.dumps(self.templar.template(self.task_vars[name]), default=str))
        except AnsibleError as error:
            raise HearthError(f"{name} cannot be read: {error.message}") from None
        if spec.get("no_log") and spec["type"] == "list" and value and not isinstance(value, list):
            raise HearthError(f"{name} must be a list, even for one key.")  # Ansible would cut a text at its commas
        result = ArgumentSpecValidator({name: spec}).validate({} if value is None else {name: value})
        if not result.error_messages:
            return result.validated_parameters[name]
        if spec.get("choices"):
            raise HearthError(f"{name} is {value!r}. Choose from: {', '.join(spec['choices'])}.")
        raise HearthError(f"{name} must be {TYPES[spec['type']]}.")  # Ansible's own words would quote a secret


def _listed(found: list[str]) -> str:
    return "\n- ".join(["These variables are wrong (docs/reference/variables.md describes each):", *found])


def _spec_file(role: str) -> Path:
    return ROOT / "roles" / role / "meta/argument_specs.yml"


@functools.cache
def _options(spec_file: Path) -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(spec_file.read_bytes(), loader)["argument_specs"]["main"]["options"])


@functools.cache
def known_variables() -> frozenset[str]:
    files = [HOST_WIDE, COMPARISON, *ROOT.glob("roles/*/meta/argument_specs.yml")]
    return frozenset(name for path in files for name in _options(path))


def preload() -> None:
    """Read what is the same for every host, before Ansible forks a worker for each."""
    known_variables()
    agent_digest()
    shipped.description(DEFAULT_VERSION)
    gc.freeze()  # or each worker's collections would copy the pages of all that is loaded


def _host_code() -> dict[str, bytes]:
    names = sorted(glob.glob("**/*.py", root_dir=HOST_CODE, recursive=True))
    files = {name: (HOST_CODE / name).read_bytes() for name in names}
    return {"__init__.py": b"", **files}


@functools.cache
def agent_digest() -> str:
    digest = hashlib.sha256()
    for name, content in _host_code().items():
        digest.update(b"%s\0%s\0" % (name.encode(), content))
    return digest.hexdigest()[:12]


def agent_archive() -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in _host_code().items():
            archive.writestr(name, content)
    return base64.b64encode(buffer.getvalue()).decode()
