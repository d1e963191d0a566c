"""How far two sets of log-probabilities lie apart, and how far they may. Pure.

docs/reference/fidelity.md justifies each constant, and a test holds the limits to the measurements there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

# Noise is measured between two paths of one server. Another server rounds otherwise on both of them.
NOISE_FACTOR = 3
# Rounding logits to bfloat16 costs this much, even where decoding and prefill share their kernels and show no noise.
FLOOR = 0.002
# One token's share of the mean. A mixture of experts now and then sends a token elsewhere, and that is no evidence.
MOST_FOR_A_TOKEN = 2.0
# A mean of n tokens is trusted to within this over the root of n: about three of its standard errors.
UNCERTAINTY = 10
# The long prompt is one text, whose tokens move together. Its mean varies as that of a tenth as many.
SHARE_OF_LONG = 0.1
PRECISION_TOLERANCE = 0.06
# Twice the largest noise that is known of a sound server. A server with no reference is held only to this.
MOST_NOISE = 0.35


class Shift(NamedTuple):
    size: float  # an estimate of the KL divergence, in nats a token
    tokens: int


def between(before: Sequence[float], after: Sequence[float]) -> Shift:
    """The mean of exp(d) - 1 - d, where d is the change in a token's log-probability. No term is negative."""
    total = 0.0
    for old, new in zip(before, after):
        change = min(new - old, MOST_FOR_A_TOKEN)
        total += min(math.expm1(change) - change, MOST_FOR_A_TOKEN)
    return Shift(total / len(before), len(before))


def limit(noise: float, place: str, tokens: int, tolerance: float = 0) -> float:
    """The largest shift over so many tokens that a model with this noise may show."""
    independent = tokens * (SHARE_OF_LONG if place == "long" else 1)
    return (NOISE_FACTOR * noise + FLOOR + tolerance) * (1 + UNCERTAINTY / math.sqrt(independent))
