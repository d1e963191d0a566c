"""What the rounds at one concurrency come to, and how far that can be trusted. Pure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..model.comparison import Round

STEADY = 0.03  # a margin that ends the repeating
LEAST_MARGIN = 0.01  # rounds of one process say nothing of how two starts differ
# Student's t for 95 %, by degrees of freedom from 1. The last serves for any more.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


def percentile(values: Sequence[float], share: float) -> float:
    """Interpolated between the two nearest values, as SGLang's benchmark does."""
    ordered, place = sorted(values), share * (len(values) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def throughput(measured: Round) -> float:
    return measured["output_tokens"] / measured["seconds"]


def mean_and_margin(rounds: Sequence[Round]) -> tuple[float, float]:
    """The mean throughput of two rounds or more, and half the width of its 95 % confidence interval."""
    rates, count = [throughput(each) for each in rounds], len(rounds)
    mean = sum(rates) / count
    error = math.sqrt(sum((rate - mean) ** 2 for rate in rates) / (count - 1) / count)
    return mean, max(_T[min(count - 1, len(_T)) - 1] * error, LEAST_MARGIN * mean)


def is_enough(rounds: Sequence[Round], repeats: int) -> bool:
    """Unsteady figures get up to twice the rounds that were asked for."""
    if len(rounds) < repeats:
        return False
    mean, margin = mean_and_margin(rounds)
    return margin <= STEADY * mean or len(rounds) >= 2 * repeats


def level(callers: int, rounds: Sequence[Round], bandwidth_limit: float | None) -> dict[str, Any]:
    mean, margin = mean_and_margin(rounds)
    first_tokens = [seconds for each in rounds for seconds in each["first_tokens"]]
    gaps = [seconds for each in rounds for seconds in each["gaps"]]
    tokens, decoding = sum(each["output_tokens"] for each in rounds), sum(each["decode_seconds"] for each in rounds)
    each_caller = (tokens - len(first_tokens)) / decoding if decoding else None
    accepted = [each["accept_length"] for each in rounds if each["accept_length"]]
    figures = {
        "concurrency": callers,
        "output_tok_s": mean,
        "margin_tok_s": margin,
        "caller_tok_s": each_caller,
        "ttft_p50_s": percentile(first_tokens, 0.5),
        "ttft_p95_s": percentile(first_tokens, 0.95),
        "itl_p50_s": percentile(gaps, 0.5) if gaps else None,
        "itl_p95_s": percentile(gaps, 0.95) if gaps else None,
        "accept_length": sum(accepted) / len(accepted) if accepted else None,
        "bandwidth_share": each_caller / bandwidth_limit if each_caller and bandwidth_limit else None,
        "prompt_tokens": sum(each["prompt_tokens"] for each in rounds) / len(first_tokens),
        "output_tokens": tokens / len(first_tokens),
        "rounds": len(rounds),
        "requests": sum(each["requests"] for each in rounds),
        "errors": sum(each["errors"] for each in rounds),
        "error": next((each["error"] for each in rounds if each["errors"]), None),
    }
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in figures.items()}
