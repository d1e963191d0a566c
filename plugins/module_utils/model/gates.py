"""What a gate found. The accept_* modules return the same, so these keys are public."""

from __future__ import annotations

from typing import Literal, TypedDict

Stage = Literal["direct", "routed"]
GateStatus = Literal["passed", "failed", "not_applicable"]


class Exchange(TypedDict):
    """One request and its reply, shortened and without secrets."""

    request: str
    streamed: bool
    reasoning: str
    content: str
    calls: str
    finish: str
    written: str  # by the model, before any parser; only in a case that did not pass


class _CaseDetails(TypedDict, total=False):
    seconds: float
    transcript: list[Exchange]
    slower: bool  # it failed by a measured speed, and not by an error
    limit: bool  # it did not pass, by the model's own mistake, and blocks nothing
    key: str  # by which a later release is held to its outcome, if one is


class CaseResult(_CaseDetails):
    name: str
    passed: bool
    waived: str | None  # the reason
    expected: str
    got: str
    cause: str
    metrics: dict[str, float]


class _GateDetails(TypedDict, total=False):
    stage: Stage  # set by whoever chose the target
    left_out: list[str]  # the lines of `msg` that name cases which do not apply
    remarks: list[str]  # other lines of `msg` that a summary must show


class GateResult(_GateDetails):
    gate: str
    status: GateStatus
    passed: bool
    blocking: bool
    msg: str  # begins with the gate's name
    seconds: float
    metrics: dict[str, float]
    cases: list[CaseResult]


class GateSummary(TypedDict):
    """What a comparison keeps of a result."""

    gate: str
    status: GateStatus
    msg: str
