"""A service is a stack of layers: its recipe's ancestors, its recipe, then its own entry."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...module_utils.model.specs import TextFile
from ...module_utils.sglang.reserved import TP
from . import values
from .pasted.launch import Launch
from .problems import Problems
from .source import find_file, read_text, text_file
from .supply import Supply, recipe_file

SHARED_KEYS = (
    "model",
    "revision",
    "draft",
    "adapters",
    "served_name",
    "kind",
    "device",
    "engine",
    "args",
    "files",
    "env",
    "secrets",
    "needs",
    "cache",
    "resolved",
    "gates",
)
RECIPE_KEYS = ("format", "extends", "description", "status", *SHARED_KEYS)
SERVICE_KEYS = (
    *("name", "recipe", "aliases", "gpus", "nodes", "rendezvous_port", "state", "allow_downtime", "ignore_fit"),
    *("standby", "gpu_share", "media_hosts"),
    *SHARED_KEYS,
)
HINTS = {
    "tp": f"Put it under args, as {TP}.",
    "tp_size": "Put it under args.",
    "context_length": "Put it under args.",
    "flags": "Did you mean args?",
    "extra_args": "Did you mean args?",
    "environment": "Did you mean env?",
    **dict.fromkeys(("lora", "loras", "lora_paths"), "Did you mean adapters?"),
    **dict.fromkeys(("share", "gpu_fraction", "gpu_memory_utilization"), "Did you mean gpu_share?"),
    "checkpoint": "Did you mean model?",
    "repo": "Did you mean model?",
    "port": "Engines get their ports by themselves; callers use the router's, which is router_port.",
    **dict.fromkeys(("version", "image", "git", "ref", "patches"), "Put it under engine."),
}


@dataclass
class Layer:
    data: dict[str, Any]
    folders: Sequence[Path]  # where its relative paths are looked for
    problems: Problems
    is_recipe: bool = False
    pasted: Launch | None = None  # if its `args` was a command
    supply: Supply = field(default_factory=Supply)  # the service's
    shipped_for: str | None = None  # in a shipped recipe, the recipe that the service names

    def text_file(self, name: str) -> TextFile:
        """A file that it names. Those of a shipped recipe are pinned as the recipe is."""
        if self.shipped_for:
            path = find_file(name, self.folders)
            text = self.supply.take(recipe_file(self.shipped_for, name), read_text(path) if path else "")
            if text:
                return {"name": Path(name).name, "content": text}
        return text_file(name, self.folders)


def overlay(merged: dict[str, Any], layer: Layer, key: str, readers: Mapping[str, Callable[[Any], Any]]) -> None:
    """Lay the layer's mapping under `key` over `merged`; null takes an entry out."""
    for name, value in values.fields(layer.data.get(key), readers, layer.problems, key).items():
        merged.pop(name, None)
        if value is not None:
            with layer.problems.at(f"{key}.{name}"):
                merged[name] = readers[name](value)


def topmost(layers: Sequence[Layer], key: str, read: Callable[[Any], Any], default: Any = None) -> Any:
    """The value from the last layer that has the key; null there brings back the default."""
    for layer in reversed(layers):
        if key in layer.data:
            with layer.problems.at(key):
                return default if layer.data[key] is None else read(layer.data[key])
            break
    return default
