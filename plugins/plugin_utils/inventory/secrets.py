"""A service's secrets. They leave `args` and `env` here, so that nothing which shows those can show them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.base.system.secrets import masked, texts
from ...module_utils.model.specs import ServiceSpec
from ...module_utils.sglang.reserved import NUMERIC
from . import environment, values
from .layers import Layer
from .pasted.shell import substitution


def take_out(spec: ServiceSpec, layers: Sequence[Layer]) -> None:
    """Move what looks like a secret, and what the key `secrets` names, to the service's `secrets`."""
    for layer in layers:
        with layer.problems.at("secrets"):
            for name in values.words(layer.data.get("secrets")):
                if _as_flag(name) in NUMERIC:
                    raise HearthError(f"{name} is a number that the plan is made from, and cannot be hidden.")
                if not layer.is_recipe and name not in spec["env"] and _as_flag(name) not in spec["args"]:
                    raise HearthError("One of its entries is not in `env` or `args`. List names here, not values.")
    declared, kept = _declared([layer.data for layer in layers]), spec["secrets"]
    for settings, real in ((spec["args"], kept["args"]), (spec["env"], kept["env"])):
        for name, value in settings.items():
            mask = masked(name, value, _as_flag(name) in declared)
            if mask != value:
                real[name], settings[name] = value, mask
                kept["texts"] = sorted({*kept["texts"], *texts(value, mask)})


def is_secret(name: str, value: Any, entries: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a flag or a variable holds one, in a service with these layers."""
    return bool(masked(name, value, _as_flag(name) in _declared(entries)) != value)


def without_secrets(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A service as it is written, fit to be printed."""
    safe = dict(entry)
    for key, name, _value, mask in _settings([entry]):
        safe[key] = {**environment.entries(safe[key]), name: mask}
    return safe


def written_texts(entries: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """What no complaint about these layers of a service may quote."""
    for _key, _name, value, mask in _settings(entries):
        for text in texts(value, mask):
            yield from (text, substitution(text))


def _settings(entries: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str, Any, Any]]:
    declared = _declared(entries)
    for entry in entries:
        for key in ("args", "env"):
            with suppress(HearthError):  # it is reported where the key is read
                for name, value in environment.entries(entry.get(key)).items():
                    yield key, name, value, masked(name, value, _as_flag(name) in declared)


def _declared(entries: Sequence[Mapping[str, Any]]) -> set[str]:
    names: set[str] = set()
    for entry in entries:
        with suppress(HearthError):
            names.update(map(_as_flag, values.words(entry.get("secrets"))))
    return names


def _as_flag(name: str) -> str:
    return name.lstrip("-").lower().replace("_", "-")
