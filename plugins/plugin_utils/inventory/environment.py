"""The engine's environment variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from . import values
from .layers import Layer
from .pasted.shell import substitution

_OFFLINE = "The engine reads local files; downloads take checkpoint_token."
_OWN_KEYS = "The engine's key is made on the host. Give callers' keys to the router, in router_api_keys."
REFUSED = {
    "CUDA_VISIBLE_DEVICES": "It follows from `gpus`. List the GPUs there.",
    "HF_TOKEN": _OFFLINE,
    "HUGGING_FACE_HUB_TOKEN": _OFFLINE,
    "SGLANG_ADMIN_API_KEY": _OWN_KEYS,
    "SGLANG_API_KEY": _OWN_KEYS,
    "SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR": "Each release has its own folder under hearth_cache_dir. Move that.",
}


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


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise HearthError("This is not a variable's name. Write `NAME: value`.")
    if name in REFUSED:
        raise HearthError(f"It cannot be set here. {REFUSED[name]}")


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
