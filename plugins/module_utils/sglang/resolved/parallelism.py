"""tp-size follows the number of GPUs. For `gpus: all`, only the host knows that number."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def tp_groups(args: Mapping[str, Any]) -> int:
    """Pipeline stages and replicas each take their own GPUs; data-parallel attention does not."""
    return int(args.get("pp-size", 1) * (1 if args.get("enable-dp-attention") else args.get("dp-size", 1)))


def with_tp_size(args: Mapping[str, Any], gpus_per_node: int, nodes: int | None = None) -> dict[str, Any]:
    """The flags, with the tp-size that uses every GPU if they give none. Applying it twice changes nothing."""
    size, left = divmod(gpus_per_node * (nodes or args.get("nnodes", 1)), tp_groups(args))
    return dict(sorted({**({"tp-size": size} if size and not left else {}), **args}.items()))
