"""Renames that no build tells of, because the old flag left without a trace.

They name no version. One applies to any build that lacks the flag as written and has the other spelling.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple


class Rename(NamedTuple):
    old: str
    new: tuple[str, ...]
    value: str | None = None  # what the old switch stands for; None if the flag's value is carried over
    exact: bool = True  # if not, it is only suggested, since the new flag may not mean quite the same


_DECODE, _PREFILL = "cuda-graph-backend-decode", "cuda-graph-backend-prefill"
RENAMES = (
    Rename("disable-piecewise-cuda-graph", (_PREFILL,), "disabled"),
    Rename("disable-cuda-graph", (_DECODE, _PREFILL), "disabled"),
    Rename("cuda-graph-max-bs", ("cuda-graph-max-bs-decode",)),
    Rename("cuda-graph-bs", ("cuda-graph-bs-decode",)),
    Rename("mamba-scheduler-strategy", ("mamba-radix-cache-strategy",)),
    Rename("nsa-prefill-backend", ("dsa-prefill-backend",)),
    Rename("nsa-decode-backend", ("dsa-decode-backend",)),
    Rename("enable-piecewise-cuda-graph", (_PREFILL,), "breakable", exact=False),
    Rename("enforce-piecewise-cuda-graph", (_PREFILL,), "breakable", exact=False),
    Rename("piecewise-cuda-graph-max-tokens", ("cuda-graph-max-bs-prefill",), exact=False),
    Rename("piecewise-cuda-graph-tokens", ("cuda-graph-bs-prefill",), exact=False),
)


def translate(flag: str, value: Any, working: Collection[str]) -> dict[str, Any]:
    """The flags among `working` that mean the same as one that is not. Empty if there are none."""
    for rename in RENAMES:
        if not rename.exact:
            continue
        if flag == rename.old and all(new in working for new in rename.new):
            if rename.value is None:
                return dict.fromkeys(rename.new, value)
            if value is True:
                return dict.fromkeys(rename.new, rename.value)
            if value is False or value is None:
                return dict.fromkeys(rename.new)
        if rename.new == (flag,) and rename.old in working:
            if rename.value is None or value is None:
                return {rename.old: value}
            if value == rename.value:
                return {rename.old: True}
    return {}


def is_switch(flag: str) -> bool:
    """Whether it is an old flag that took no value."""
    return any(flag == rename.old and rename.value is not None for rename in RENAMES)
