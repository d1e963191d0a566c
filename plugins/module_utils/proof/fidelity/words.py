"""The fidelity gate's metrics in words, for its own message and for every report."""

from __future__ import annotations

import math
from collections.abc import Mapping

PLACES = {
    "prefill": "in prefill",
    "cached": "behind a cached prefix",
    "long": "late in a long prompt",
    "decode": "in decoding under load",
}


def figure(shift: float) -> str:
    return f"{shift:.4f}" if shift < 0.01 else f"{shift:.3f}"


def largest(metrics: Mapping[str, float]) -> float | None:
    """The largest shift from the reference, if there was one to compare with."""
    shifts = [metrics[f"shift_{name}"] for name in (*PLACES, "space") if f"shift_{name}" in metrics]
    return max(shifts, default=None)


def sentence(metrics: Mapping[str, float]) -> str:
    """How far the model moved, and where. Empty if nothing was measured."""
    if "shift_space" in metrics:
        return f"The results moved by {metrics['shift_space']:.1%} of the distance between unlike texts."
    shifts = {name: metrics[f"shift_{name}"] for name in PLACES if f"shift_{name}" in metrics}
    if not shifts:
        if "noise" not in metrics:
            return ""
        return f"The model's own noise, from decoding to prefill, is {figure(metrics['noise'])}."
    worst = max(shifts, key=shifts.__getitem__)
    each = ", ".join(f"{name} {figure(size)}" for name, size in shifts.items())
    figures = f"({each}; its noise was {figure(metrics['reference_noise'])})"
    if not metrics.get("beyond_noise"):
        return f"The model's numbers stayed within its own noise {figures}."
    asked = ""
    if metrics.get("other_precision"):
        asked = " at the precision that was asked for"
    elif metrics.get("other_model"):
        asked = " with the other checkpoint"
    typical = math.expm1(math.sqrt(2 * shifts[worst]))
    return (
        f"The model's numbers moved{asked}, most of all {PLACES[worst]}, where a token's probability changed by "
        f"about {typical:.0%} {figures}."
    )
