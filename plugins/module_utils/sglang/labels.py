"""Having an engine count tokens for each caller. It reads the labels of a request from a header."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model.description import Description

HEADER = "x-custom-labels"
CALLER = "caller"
_ALLOWED, _HEADER_FLAG = "tokenizer-metrics-allowed-custom-labels", "tokenizer-metrics-custom-labels-header"
_RUST_SERVER = "SGLANG_RUST_SERVER"


def by_caller(description: Description, args: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """The flag that adds the label to the service's own. It names no caller, so a new key needs no new engine."""
    if _ALLOWED not in description.get("flags", {}) or not args.get("enable-metrics"):
        return {}
    if str(args.get(_HEADER_FLAG, HEADER)).lower() != HEADER:  # a caller could write any name into that one
        return {}
    if env.get(_RUST_SERVER, "0").lower() in ("1", "true", "yes", "y", "on"):  # it refuses the flag
        return {}
    own = args.get(_ALLOWED, [])
    if not isinstance(own, list):
        own = [own]
    return {_ALLOWED: list(dict.fromkeys([*own, CALLER]))}
