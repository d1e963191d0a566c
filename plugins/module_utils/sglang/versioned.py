"""Flags that SGLang renamed, so that a recipe written for one version starts another, or is told what to write."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..base.versions import numbers

ANY = object()
NEVER = (1000,)  # for a rename that is only suggested, since the new flag may not mean quite the same


@dataclass(frozen=True)
class Rename:
    old: str
    new: tuple[str, ...]
    gone_in: tuple[int, ...]  # the first version known to need the new name
    old_value: Any = ANY  # ANY: the value is carried over
    new_value: Any = ANY
    old_until: tuple[int, ...] = ()  # the last version known to need the old name


_EARLY, _MIDDLE, _LATE = (0, 5, 11), (0, 5, 23), (1, 0, 1)
RENAMES = (
    Rename("disable-piecewise-cuda-graph", ("cuda-graph-backend-prefill",), _MIDDLE, True, "disabled", _EARLY),
    Rename("cuda-graph-max-bs", ("cuda-graph-max-bs-decode",), _MIDDLE, old_until=_EARLY),
    Rename("cuda-graph-bs", ("cuda-graph-bs-decode",), _MIDDLE, old_until=_EARLY),
    Rename("mamba-scheduler-strategy", ("mamba-radix-cache-strategy",), _MIDDLE, old_until=_EARLY),
    Rename("nsa-prefill-backend", ("dsa-prefill-backend",), _MIDDLE, old_until=_EARLY),
    Rename("nsa-decode-backend", ("dsa-decode-backend",), _MIDDLE, old_until=_EARLY),
    Rename("disable-cuda-graph", ("cuda-graph-backend-decode", "cuda-graph-backend-prefill"), _LATE, True, "disabled"),
    Rename("moe-a2a-backend", ("moe-a2a-backend",), _LATE, "flashinfer", "flashinfer_nvlink_one_sided"),
    Rename("tool-call-parser", ("tool-call-parser",), _LATE, "qwen25", "qwen"),
    Rename("tool-call-parser", ("tool-call-parser",), _LATE, "glm45", "glm"),
    Rename("enable-piecewise-cuda-graph", ("cuda-graph-backend-prefill",), NEVER, True, "breakable"),
    Rename("enforce-piecewise-cuda-graph", ("cuda-graph-backend-prefill",), NEVER, True, "breakable"),
    Rename("piecewise-cuda-graph-max-tokens", ("cuda-graph-max-bs-prefill",), NEVER),
    Rename("piecewise-cuda-graph-tokens", ("cuda-graph-bs-prefill",), NEVER),
    Rename("enable-dp-attention", ("attn-dp-size",), NEVER),
)


def translate(flag: str, value: Any, version: str | None) -> list[tuple[str, Any]]:
    """The flags that mean the same to this version. Anything else comes back as it is, for the check to judge."""
    key = numbers(version or "")[:3]
    for rename in RENAMES if key >= (0, 5) else ():
        if flag == rename.old and key >= rename.gone_in:
            carried = _carry(value, rename.old_value, rename.new_value)
            if carried is not ANY:
                return [(new, carried) for new in rename.new]
        elif flag in rename.new and key <= rename.old_until:
            carried = _carry(value, rename.new_value, rename.old_value)
            if carried is not ANY:
                return [(rename.old, carried)]
    return [(flag, value)]


def _carry(value: Any, source: Any, target: Any) -> Any:
    """The value under the other name; ANY if this rename is not about this value."""
    if source is ANY or value is None:
        return value
    if source is True:
        word = str(value).lower()
        return target if word in ("true", "yes", "on", "1") else None if word in ("false", "no", "off", "0") else ANY
    return target if value == source else ANY
