"""A service whose `args` is a command, as one would write it by hand."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from ...module_utils.sglang.reserved import NUMERIC
from .layers import SERVICE_KEYS, Layer
from .secrets import without_secrets


def entry(layer: Layer) -> dict[str, Any]:
    """It can replace the entry that it was made from, and gives the same release once its secrets are filled in."""
    data = {**layer.data, "args": {flag: _plain(flag, value) for flag, value in layer.data["args"].items()}}
    written = {key: data[key] for key in SERVICE_KEYS if key in data and (key != "args" or data[key])}
    return without_secrets(json.loads(json.dumps(written)))


def _plain(flag: str, value: Any) -> Any:
    """A number or a mapping in place of its text, where nothing is lost by that."""
    if isinstance(value, list):
        return [_plain(flag, item) for item in value]
    with suppress(ValueError, TypeError):
        read = json.loads(value, parse_constant=str)
        if isinstance(read, dict) or (type(read) in (int, float) and (flag in NUMERIC or str(read) == value)):
            return read
    return value
