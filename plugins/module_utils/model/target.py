"""The endpoint that a gate judges, and what has been declared about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .baseline import Baseline
from .fidelity import Yardsticks


@dataclass(frozen=True)
class Target:
    url: str  # without /v1
    model: str
    api_key: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    context_length: int | None = None
    concurrency: int | None = None
    routed: bool = False  # `model` is an alias, and only /v1/* and /tokenize reach the engine
    kind: str = "chat"  # or embedding, or rerank
    model_path: str | None = None  # what /model_info must report
    tokenizer_path: str | None = None  # the folder of the model's tokenizer files
    promised: bool = False  # an inventory gave it these gates, so a feature that it lacks is a failure
    baseline: Mapping[str, float] | None = None  # the metrics of an earlier run of the speed gate
    records: Sequence[Baseline] = ()  # those of earlier generations
    accept_slower: str | None = None  # the reason why it may be slower than either
    answers: Mapping[str, bool] = field(default_factory=dict)  # whether an earlier release passed each case
    fidelity: Yardsticks = field(default_factory=Yardsticks)
    bandwidth_limit: float | None = None  # decode tok/s that memory bandwidth allows
