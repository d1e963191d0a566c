"""The evidence of one attempt. Any key may be absent or None."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypedDict

from .gates import GateResult

AttemptKind = Literal["promotion", "rollback", "restore", "comparison", "verify"]
Outcome = Literal["committed", "failed", "pending", "verified", "finished"]  # only a comparison is finished


class StepTime(TypedDict):
    title: str
    seconds: float


class NamedCard(TypedDict):
    uuid: str
    name: str | None


class ServiceEvidence(TypedDict, total=False):
    """One service's part in an attempt."""

    name: str
    release: str
    recipe: str | None
    aliases: list[str]
    served_name: str
    checkpoint: Mapping[str, object]  # `repo` and `commit`, or `path`
    engine: Mapping[str, object]
    args: Mapping[str, object]
    gpus: list[NamedCard]
    port: int
    notes: list[str]  # what the engine did unasked
    gates: list[GateResult]


class Attempt(TypedDict, total=False):
    id: str  # sorts by time, and names a folder
    kind: AttemptKind
    run: str
    host: str
    started: float
    finished: float
    outcome: Outcome
    generation: int | None
    previous: int | None
    accept_slower: str  # the operator's reason
    accept_shift: str  # likewise
    error: str | None
    journal: list[str]
    steps: list[StepTime]
    routes: dict[str, str | None]  # alias -> service
    services: list[ServiceEvidence]
