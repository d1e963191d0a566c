"""Earlier measurements of speed, and which of them a new one can be held to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Metrics = Mapping[str, float]
# Each rate that must not fall, and the word that begins its case's name.
RATES = {"decode_tok_s": "decode", "prefill_tok_s": "prefill", "total_tok_s": "throughput"}
REGRESSION_CASES = {rate: f"{word}-regression" for rate, word in RATES.items()}
_SAME_SIZE = 0.15


class Baseline(NamedTuple):
    name: str
    metrics: Metrics
    differences: Sequence[str] | None = None  # from it to the server under test; None if they are not known


def comparable(now: Metrics, before: Metrics, rate: str) -> bool:
    """Whether both have this rate, at one shape. A baseline that states no shape is taken at its word."""
    if not (now.get(rate) and before.get(rate)):
        return False
    loaded = rate == "total_tok_s"
    if loaded and before.get("concurrency", now.get("concurrency")) != now.get("concurrency"):
        return False
    sizes = ("prompt_tokens", "output_tokens") if loaded else ("prompt_tokens",)
    return all(abs(now[size] - before.get(size, now[size])) <= _SAME_SIZE * now[size] for size in sizes if size in now)


def best(now: Metrics, baselines: Sequence[Baseline], rate: str) -> Baseline | None:
    found = [each for each in baselines if comparable(now, each.metrics, rate)]
    return max(found, key=lambda each: each.metrics[rate], default=None)
