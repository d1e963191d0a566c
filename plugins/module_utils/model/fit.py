"""Whether a service fits its cards, as far as can be told before its weights are there."""

from __future__ import annotations

from typing import TypedDict

from .specs import Finding


class Figures(TypedDict):
    """Sizes are bytes on one GPU, and None where they cannot be known."""

    weights_per_gpu: int
    kv_bytes_per_token: float | None
    kv_tokens: int | None
    kv_pool_bytes: int | None
    state_pool_bytes: int | None
    memory_fraction: float | None


class Estimate(Figures):
    findings: list[Finding]
    lines: list[str]  # the sums, for the operator
    bandwidth_limit: float | None  # decode tok/s that memory bandwidth allows


class Needed(Estimate):
    missing: dict[str, int]  # by a checkpoint's folder, the bytes that are still to be downloaded
