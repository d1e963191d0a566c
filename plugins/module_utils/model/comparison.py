"""What a comparison is asked to do, and what it finds. A trial is one variant's turn on the cards."""

from __future__ import annotations

from typing import Any, TypedDict

from .gates import GateSummary

LIVE = "live"  # the baseline's name


class Variant(TypedDict):
    name: str
    own_cards: bool  # it names its GPUs, so it is not moved to free ones


class Load(TypedDict):
    concurrency: list[int]
    requests: int  # of each caller, in a round
    repeats: int  # the fewest rounds at each concurrency
    prompt_tokens: int
    output_tokens: int
    prompts: list[dict[str, Any]]  # the user's own bodies of chat requests, in place of the shape
    fields: dict[str, Any]  # `thinking` and `extra_body`, as the service's gates have them
    timeout: float  # of a round


class Round(TypedDict):
    """So many callers, each asking again as soon as it has its answer."""

    seconds: float
    requests: int
    errors: int
    error: str  # the first one's cause
    prompt_tokens: int  # this and what follows are of the requests that succeeded
    output_tokens: int
    decode_seconds: float  # from each first token to its last, summed
    first_tokens: list[float]  # seconds to each
    gaps: list[float]  # seconds between tokens: the minimum, each percentile, and the maximum
    accept_length: float | None


class Trial(TypedDict):
    name: str
    key: str  # changes with whatever would make an earlier result worthless
    release: str
    gates: dict[str, dict[str, Any]]
    required: dict[str, Any]  # what the engine must resolve


class Result(TypedDict):
    name: str
    cards: list[str]  # their models
    gpus: list[int]
    bandwidth_limit: float | None
    ended: float | None  # epoch seconds; None until its trial is over
    resumed: bool  # an interrupted comparison measured it
    failure: str | None
    log: list[str]  # the end of a failed engine's
    start_seconds: float | None
    resolved: dict[str, Any]
    notes: list[str]  # what the engine resolved otherwise than it was asked to
    gates: list[GateSummary]
    fidelity: dict[str, float]  # that gate's metrics
    rounds: dict[str, list[Round]]  # by concurrency
