"""The engine's environment variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.sglang.reserved import REFUSED_VARIABLES
from . import values
from .layers import Layer
from .pasted.shell import substitution


def merge(layers: Sequence[Layer]) -> dict[str, str]:
    env: dict[str, str] = {}
    for layer in layers:
        with layer.problems.at("env"):
            for name, value in entries(layer.data.get("env")).items():
                with layer.problems.at(f"env.{name.split('=')[0]}"):
                    check_name(name)
                    env.pop(name, None)
                    if value is not None:
                        env[name] = text(value)
                        if unexpanded := substitution(env[name]):
                            layer.problems.note(f"env.{name}", values.as_it_stands(unexpanded))
    return env


def carried(layers: Sequence[Layer], env: dict[str, str]) -> list[str]:
    """The variables of `env` that only a recipe sets, for another engine than the one that a later layer chose."""
    names: set[str] = set()
    found: set[str] = set()
    for layer in layers:
        if layer.data.get("engine"):
            found.update(names)
        with suppress(HearthError):  # `merge` reports it
            own = entries(layer.data.get("env"))
            names.update(own)
            found.difference_update(own)
    return sorted(found & env.keys())


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise HearthError("This is not a variable's name. Write `NAME: value`.")
    if name in REFUSED_VARIABLES:
        raise HearthError(f"It cannot be set here. {REFUSED_VARIABLES[name]}")


def entries(written: Any) -> dict[str, Any]:
    """A mapping, or a list of NAME=value as in a Compose file."""
    if isinstance(written, list) and all(isinstance(item, str) and "=" in item for item in written):
        return dict(item.split("=", 1) for item in written)
    return values.mapping(written)


def text(value: Any) -> str:
    """A boolean becomes 1 or 0, the one form that SGLang, NCCL and PyTorch all read."""
    if isinstance(value, bool):
        return str(int(value))
    return "" if value == "" else values.text(value)
