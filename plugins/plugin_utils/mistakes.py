"""The mistakes in the roles' variables that take no host to see, beyond their types.

The host's code checks what it is given, since each role also works alone. These are calls of those same checks, so that
validate.yml makes them too and site.yml makes them before it changes anything.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS

from ..module_utils.base.errors import HearthError
from ..module_utils.base.layout import Layout
from ..module_utils.model.specs import Wanted
from ..module_utils.provision.build.resolve import constraints
from ..module_utils.provision.checkpoint.options import DEFAULT_ENDPOINT, Options
from ..module_utils.provision.cuda import api as cuda
from ..module_utils.provision.cuda.proof import architectures
from ..module_utils.provision.driver.settings import Settings as DriverSettings
from ..module_utils.provision.router import settings as router
from ..module_utils.provision.router.config import check_folder
from .fleet.run import CHANGE_ID
from .fleet.schedule import batch_size

Values = Mapping[str, Any]  # a role's variables, without their prefix
ROOTS = ("opt", "state", "cache")


def find(roles: Mapping[str, Values]) -> list[str]:
    """`roles` has `hearth` for the variables that belong to none."""
    found = router.mistakes(roles["router"])
    for role in EACH_VARIABLE:
        found += in_role(role, roles[role])
    for role, check in TOGETHER.items():
        found += _refusal(check, roles[role])
    return list(dict.fromkeys(found))


def in_role(role: str, values: Values) -> list[str]:
    found = []
    for name, value in values.items():
        found += _refusal(EACH_VARIABLE[role], {name: value})
    return found


def beside_services(roles: Mapping[str, Values], wanted: Wanted) -> list[str]:
    found = []
    if roles["sglang_build"]["export_to"] and any("image" in each["engine"] for each in wanted["services"]):
        found.append("An image has no wheels to export. Unset sglang_build_export_to, and use a registry mirror.")
    if not router.mistakes(roles["router"]):
        ports = [listener.port for listener in router.listeners(roles["router"])[1:]]
        for server in wanted["adopt"]:
            if server["port"] in ports:
                fix = "Set another router_local_port or router_metrics_port."
                found.append(f"The adopted {server['name']} has port {server['port']}. {fix}")
    return found


def check_folders(values: Values) -> None:
    for name in ROOTS:
        path = values.get(f"{name}_dir")
        if path is not None and (not path.startswith("/") or not path.strip("/") or "\n" in path or ":" in path):
            raise HearthError(f"hearth_{name}_dir is {path!r}. Give an absolute folder with no colon in its name.")


def _refusal(check: Callable[[Values], object], values: Values) -> list[str]:
    try:
        check(values)
    except HearthError as error:
        return [str(error)]
    return []


def _hearth(values: Values) -> None:
    check_folders(values)
    check_folder(values.get("state_dir", ""))


def _service(values: Values) -> None:
    for name, value in values.items():
        least = 5 if name == "lease" else 1
        if name in ("watchdog_interval", "all_reduce_timeout", "drain_notice") or name.endswith("drain_timeout"):
            least = 0
        if type(value) in (int, float) and value < least:
            raise HearthError(f"sglang_service_{name} is {value:g}. Give at least {least}.")


def _promote(values: Values) -> None:
    batch_size(values.get("batch_size", 1), 1)
    approve = values.get("approve")
    if approve and not CHANGE_ID.fullmatch(approve):
        raise HearthError(f"promote_approve is {approve!r}. Give the pending change's id; status.yml shows it.")
    for name in ("accept_slower", "accept_shift"):
        reason = values.get(name, "").strip()
        if reason.lower() in BOOLEANS:
            raise HearthError(f"promote_{name} is {reason!r}. Give the reason, which goes into the history.")


def _checkpoint(values: Values) -> None:
    """An empty token or endpoint is taken from the host's environment, so the controller's must not be judged."""
    token, endpoint = values.get("token") or "none", values.get("endpoint") or DEFAULT_ENDPOINT
    Options.from_settings({**values, "token": token, "endpoint": endpoint})


def _cuda(values: Values) -> None:
    cuda.version(values)
    architectures(values.get("architectures", ()), {"gpus": []})


def _cuda_home(values: Values) -> None:
    if values["home"]:
        cuda.home(Layout(), {"home": values["home"], "source": values["source"]})


# Each of these stops at its first mistake, so it is given one variable at a time.
EACH_VARIABLE: dict[str, Callable[[Values], object]] = {
    "hearth": _hearth,
    "checkpoint": _checkpoint,
    "cuda": _cuda,
    "nvidia_driver": DriverSettings.from_dict,
    "promote": _promote,
    "sglang_build": constraints,
    "sglang_service": _service,
}
TOGETHER: dict[str, Callable[[Values], object]] = {"cuda": _cuda_home, "nvidia_driver": DriverSettings.from_dict}
