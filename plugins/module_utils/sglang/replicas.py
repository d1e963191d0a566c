"""The replicas of an engine with `dp-size`. Each has a prefix cache of its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

HEADER = "X-Data-Parallel-Rank"  # it names a request's replica. Without it, they take requests in turn.


def count(resolved: Mapping[str, Any]) -> int:
    """An engine reports the ranks of data-parallel attention in the same setting."""
    return int(resolved.get("dp_size") or 1)
