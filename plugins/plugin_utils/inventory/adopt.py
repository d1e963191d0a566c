"""Servers that were there before us."""

from __future__ import annotations

from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import AdoptSpec
from . import kinds, placement, values
from .layers import Layer, topmost
from .names import alias_list, served_name
from .problems import Problems

KEYS = ("name", "unit", "container", "runtime", "port", "served_name", "aliases", "gpus", "api_key_file", "kind")
HINTS = {
    "api_key": "Put the key in a file on the host, and name that in api_key_file.",
    "model": "Did you mean served_name?",
    "service": "Did you mean unit?",
}
REQUIRED = {
    "port": "Give the port on which it answers on loopback.",
    "served_name": "Give the name that its /v1/models lists.",
    "gpus": "List the GPUs that it holds, or write [] for none.",
}


def adopted(name: str, entry: dict[str, Any], problems: Problems) -> AdoptSpec:
    data = values.fields(entry, KEYS, problems, hints=HINTS)
    layers = [Layer(data, (), problems)]
    if (data.get("unit") is None) == (data.get("container") is None):
        problems.error("unit", "Name either its systemd `unit` or its `container`, and not both.")
    for key, fix in REQUIRED.items():
        if data.get(key) is None:
            problems.error(key, f"It is missing. {fix}")
    return {
        "name": name,
        "unit": topmost(layers, "unit", _unit),
        "container": topmost(layers, "container", _container),
        "runtime": topmost(layers, "runtime", lambda value: values.choice(value, ("podman", "docker")), "docker"),
        "port": topmost(layers, "port", lambda value: values.whole(value, 1, 65535), 0),
        "served_name": topmost(layers, "served_name", served_name, ""),
        "aliases": topmost(layers, "aliases", alias_list, [name]),
        "gpus": topmost(layers, "gpus", placement.gpus, []),
        "api_key_file": topmost(layers, "api_key_file", _key_file),
        "kind": kinds.stated(layers) or "chat",
    }


def _unit(value: Any) -> str:
    unit = values.matching(value, r"[A-Za-z0-9][A-Za-z0-9:_.@-]*", "Write a systemd unit's name, as vllm.service.")
    return unit if unit.endswith(".service") else f"{unit}.service"


def _container(value: Any) -> str:
    return values.matching(value, r"[A-Za-z0-9][A-Za-z0-9_.-]*", "Write the container's name.")


def _key_file(value: Any) -> str:
    if not values.text(value).startswith("/"):
        raise HearthError("It is not an absolute path. Name a file on the host that holds the key.")
    return values.text(value)
