"""A service's LoRA adapters, each of which is an alias."""

from __future__ import annotations

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import ServiceSpec
from ...module_utils.provision.router.table import NAME
from ...module_utils.sglang.adapters import FLAG, enable, flag_entries, name_in, obstacles, require_kind
from .problems import Problems


def settle(spec: ServiceSpec, version: str | None, problems: Problems) -> list[str]:
    """Give the service what its adapters need, once its flags are final. Returns their names."""
    names, args = list(spec["adapters"]), spec["args"]
    if names:
        enable(args)
    if entries := flag_entries(args):
        problems.note(f"args.{FLAG}", "These are neither pinned nor verified. Name them under `adapters` instead.")
        with problems.at(f"args.{FLAG}"):
            names += [name_in(entry) for entry in entries]
    if names:
        with problems.at("adapters" if spec["adapters"] else f"args.{FLAG}"):
            _check_names(spec, names)
            _check_engine(spec, version, problems)
        spec["aliases"] = sorted({*spec["aliases"], *names})
    return sorted(set(names))


def _check_names(spec: ServiceSpec, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1 or name == spec["served_name"]:
            raise HearthError(f"{name} is also the name of another adapter, or the served name. Rename it.")
        if not NAME.fullmatch(name):
            raise HearthError(f"{name!r} cannot be an alias. Give the adapter a short name.")
    if not set(spec["aliases"]) - set(names):
        raise HearthError("Each adapter's name is its alias, which leaves the base model none. Add one to `aliases`.")


def _check_engine(spec: ServiceSpec, version: str | None, problems: Problems) -> None:
    """Where the version is not known here, the host judges the build."""
    require_kind(spec["kind"])
    if version:
        for finding in obstacles(spec["args"], version):
            problems.error("adapters", finding["message"])
