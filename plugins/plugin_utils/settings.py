"""Reading the roles' variables as their argument specs define them, and packing what a host is sent."""

from __future__ import annotations

import base64
import functools
import gc
import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import BOOLEANS

from ..module_utils.base.errors import HearthError
from ..module_utils.protocol import Inventory
from ..module_utils.router.sources import read_sources
from . import misspelt, shipped
from .fleet.run import CHANGE_ID
from .fleet.schedule import batch_size
from .inventory.api import wanted_from_vars
from .inventory.engines import DEFAULT_VERSION

ROOT = Path(__file__).resolve().parents[2]
HOST_CODE = ROOT / "plugins/module_utils"
HOST_WIDE = Path(__file__).with_name("variables.yml")
COMPARISON = Path(__file__).with_name("compare") / "variables.yml"
INVENTORY = Path(__file__).with_name("inventory") / "variables.yml"
SENT_TO_HOST = ("checkpoint", "cuda", "nvidia_driver", "promote", "router", "sglang_build")


class Settings:
    """The variables of one host. No role needs to have been included."""

    def __init__(self, task_vars: Mapping[str, Any], templar: Any) -> None:
        self.task_vars, self.templar = task_vars, templar

    def role(self, name: str) -> dict[str, Any]:
        """A role's variables, checked and with defaults, without their prefix."""
        values = self._read(_spec_file(name), f"{name}_")
        return {key.removeprefix(f"{name}_"): value for key, value in values.items()}

    def comparison(self) -> dict[str, Any]:
        return {key.removeprefix("compare_"): value for key, value in self._read(COMPARISON, "compare_").items()}

    def slips(self, task: Any, rollback: bool = False) -> list[misspelt.Slip]:
        """The variables that look like ours and are not."""
        return misspelt.find(self.task_vars, task.get_variable_manager().extra_vars, known_variables(), rollback)

    def report_dir(self) -> Path:
        return Path(self.role("promote")["report_dir"]).expanduser().absolute()

    def _read(self, spec_file: Path, prefix: str) -> dict[str, Any]:
        options = {name: spec for name, spec in _options(spec_file).items() if name.startswith(prefix)}
        given = {name: self.templar.template(self.task_vars[name]) for name in options if name in self.task_vars}
        given = json.loads(json.dumps({k: v for k, v in given.items() if v is not None}, default=str))
        result = ArgumentSpecValidator(options).validate(given)
        if result.error_messages:
            raise HearthError(f"{' '.join(result.error_messages)}. docs/variables.md describes each variable.")
        return dict(result.validated_parameters)

    def wide(self, prefix: str) -> dict[str, Any]:
        """Those with this prefix of the variables that belong to no role, without it."""
        return {key.removeprefix(prefix): value for key, value in self._read(HOST_WIDE, prefix).items()}

    def layout(self) -> dict[str, str]:
        wide = self.wide("hearth_")
        layout = {name: wide[f"{name}_dir"] for name in ("opt", "state", "cache")}
        for name, path in layout.items():
            if not path.startswith("/") or path.rstrip("/") == "" or any(char in path for char in "\n:"):
                raise HearthError(f"hearth_{name}_dir is {path!r}. Give an absolute folder with no colon in its name.")
        return layout

    def inventory(self, pins: dict[str, str], restart: list[str]) -> Inventory:
        wide, layout, service = self.wide(""), self.layout(), self.role("sglang_service")
        for name, value in service.items():
            may_be_zero = name in ("watchdog_interval", "all_reduce_timeout") or name.endswith("drain_timeout")
            least = 0 if may_be_zero else 5 if name == "lease" else 1
            if type(value) in (int, float) and value < least:
                raise HearthError(f"sglang_service_{name} is {value:g}. Give at least {least}.")
        settings = {name: self.role(name) for name in SENT_TO_HOST}
        settings["router"]["sources"] = read_sources()
        batch_size(settings["promote"]["batch_size"], 1)
        if (approve := settings["promote"]["approve"]) and not CHANGE_ID.fullmatch(approve):
            raise HearthError(f"promote_approve is {approve!r}. Give the pending change's id; status.yml shows it.")
        reason = settings["promote"]["accept_slower"] = settings["promote"]["accept_slower"].strip()
        if reason.lower() in BOOLEANS:
            raise HearthError(f"promote_accept_slower is {reason!r}. Give the reason, which goes into the history.")
        return {
            "wanted": wanted_from_vars(self.task_vars, self.templar),
            "config": {**service, "layout": layout, "ignore": self.role("preflight")["ignore"]},
            "settings": settings,
            "agent": agent_digest(),
            "pins": pins,
            "restart": restart,
            "update_pins": wide["hearth_update_pins"],
            "update_gpu_pins": wide["hearth_update_gpu_pins"],
            "allow_downtime": wide["allow_downtime"],
        }


def _spec_file(role: str) -> Path:
    return ROOT / "roles" / role / "meta/argument_specs.yml"


@functools.cache
def _options(spec_file: Path) -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(spec_file.read_bytes(), loader)["argument_specs"]["main"]["options"])


@functools.cache
def known_variables() -> frozenset[str]:
    files = [HOST_WIDE, COMPARISON, INVENTORY, *ROOT.glob("roles/*/meta/argument_specs.yml")]
    return frozenset(name for path in files for name in _options(path))


def preload() -> None:
    """Read what is the same for every host, before Ansible forks a worker for each."""
    known_variables()
    agent_digest()
    shipped.known_flags(DEFAULT_VERSION)
    gc.freeze()  # or each worker's collections would copy the pages of all that is loaded


def _host_code() -> dict[str, bytes]:
    files = {str(path.relative_to(HOST_CODE)): path.read_bytes() for path in sorted(HOST_CODE.rglob("*.py"))}
    return {"__init__.py": b"", **files}


@functools.cache
def agent_digest() -> str:
    return hashlib.sha256(repr(_host_code()).encode()).hexdigest()[:12]


def agent_archive() -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in _host_code().items():
            archive.writestr(name, content)
    return base64.b64encode(buffer.getvalue()).decode()
