"""What the starts of a release have shown. It is stored beside the release, and can be learnt again."""

from __future__ import annotations

from typing import Any, TypedDict


class Observed(TypedDict, total=False):
    start_seconds: float  # of the last one
    slowest_start: float  # which is the one that compiled its kernels, if any did
    resolved: dict[str, Any]  # the settings that the engine reported
    notes: list[str]  # where those differ from what was asked
    speed: dict[str, float]  # the speed gate's metrics
    accepted: str  # the reason why a fall in speed was accepted
    shift_reason: str  # the last promote_accept_shift under which it was proven
    answers: dict[str, dict[str, bool]]  # for each gate, whether each case was right
    all_reduce: bool  # its cards have passed the check
    node_environment: dict[str, str]
    sleep_rate: float  # bytes a second
    boot_policy: str  # of an adopted server, before we stopped it
