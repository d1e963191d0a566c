"""What a service lets in: whose code it runs, and the private hosts from which callers' media may come."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...module_utils.model.specs import CheckpointSpec, ServiceSpec
from ...module_utils.sglang.reserved import OVERRULED, TOKENIZER, TRUST
from . import checkpoints, values
from .layers import Layer, topmost
from .problems import Problems


def settle_trust(spec: ServiceSpec, layers: Sequence[Layer]) -> None:
    """A layer's trust is in the models that it, or a layer below it, names."""
    if not spec["args"].get(TRUST):
        return
    problems, sources = layers[-1].problems, _sources(layers)
    setter = max(index for index, layer in enumerate(layers) if TRUST in layer.data["args"])
    trusted = _sources(layers[: setter + 1])
    strangers = [name for name in sources if name not in trusted]
    if strangers:
        del spec["args"][TRUST]
        problems.note(
            f"args.{TRUST}",
            f"The recipe trusts only its own models, so the flag is left out for {' and '.join(strangers)}. "
            "If that needs its own code, and you trust it, set the flag in the service.",
        )
    else:
        problems.note(f"args.{TRUST}", f"The engine will execute the code of {' and '.join(sources.values())}.")


def _sources(layers: Sequence[Layer]) -> dict[str, str]:
    """Each repository or folder whose code SGLang would load, and the same with its revision."""
    quiet = [replace(layer, problems=Problems()) for layer in layers]
    specs: list[CheckpointSpec | None] = [checkpoints.checkpoint(quiet), checkpoints.draft(quiet)]
    found = {}
    for spec in filter(None, specs):
        name = spec.get("repo") or spec["path"]
        found[name] = f"{name} at {spec['revision']}" if "repo" in spec else name
    tokenizers = [layer.data["args"][TOKENIZER] for layer in layers if TOKENIZER in layer.data["args"]]
    if tokenizers and tokenizers[-1]:
        found[str(tokenizers[-1])] = str(tokenizers[-1])
    return found


def media_hosts(layers: Sequence[Layer], args: dict[str, Any]) -> list[str]:
    for flag in [flag for flag in OVERRULED if args.get(flag)]:
        layers[-1].problems.error(f"args.{flag}", f"It would have no effect. {OVERRULED[flag]}")
    return list(topmost(layers, "media_hosts", lambda value: sorted(set(map(_host, values.words(value)))), []))


def _host(written: str) -> str:
    with suppress(ValueError):
        return str(ipaddress.ip_network(written.strip("[]"), strict=False))
    fix = "Write a host's name, an address or a network such as 10.0.0.0/24, with no scheme, port or wildcard."
    return values.matching(written, r"(?![0-9.]+$)[\w-]+(\.[\w-]+)*\.?", fix).lower().rstrip(".")
