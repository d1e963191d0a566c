"""What SGLang calls the parts of sleeping."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

SAVER = "enable-memory-saver"
FLAGS = (SAVER, "enable-weights-cpu-backup")  # the second covers a draft model too
POOLS = ["kv_cache"]
EVERYTHING = ["kv_cache", "weights", "cuda_graph"]


def has_saver(args: Mapping[str, Any]) -> bool:
    """Whether a sleep frees any of the card."""
    return bool(args.get(SAVER))


def can_sleep(args: Mapping[str, Any]) -> bool:
    """And wake with its weights."""
    return all(args.get(flag) for flag in FLAGS)
