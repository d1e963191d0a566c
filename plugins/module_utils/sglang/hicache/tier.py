"""The flags and variables that switch the hierarchical cache on, and that place and bound its disk tier."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

STORAGE_DIR = "SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR"
DISK_BOUND = "SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE"
SWITCH, NO_PREFIX_CACHE = "enable-hierarchical-cache", "disable-radix-cache"
SIZE, RATIO = "hicache-size", "hicache-ratio"  # of one rank's host pool: in GB, or against its card's
_BACKEND = "hicache-storage-backend"
# Both keep their pages under STORAGE_DIR. Only the first reads DISK_BOUND.
_PLAIN, _FAST = "file", "fast_file"
# Parts of the flags that change what the bytes of a stored page mean. SGLang's own keys leave most of them out.
_LAYOUT = (
    "dtype",
    "quantization",
    "layout",
    "-size",
    "dp-attention",
    "override",
    "speculative-algorithm",
    "lora-paths",
)


def is_on_disk(args: Mapping[str, Any]) -> bool:
    """Whether it stores pages in a folder of this host."""
    return args.get(_BACKEND) in (_PLAIN, _FAST)


def reads_the_bound(args: Mapping[str, Any]) -> bool:
    return args.get(_BACKEND) != _FAST


def put_on_disk(args: dict[str, Any]) -> None:
    """Unless the flags choose a store themselves."""
    args.setdefault(_BACKEND, _PLAIN)


def page_layout(args: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that must be equal for one engine to read another's pages."""
    named = {flag: value for flag, value in args.items() if any(part in flag for part in _LAYOUT)}
    return {flag: value for flag, value in named.items() if flag not in (SIZE, "chunked-prefill-size")}


def without_shared_stores(args: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags through which an unproven engine's KV pages would reach a store that others read."""
    shared = ["hicache-storage-backend-extra-config", "enable-lmcache", "kv-events-config"]
    if not is_on_disk(args):
        shared.append(_BACKEND)
    return {flag: value for flag, value in args.items() if flag not in shared}
