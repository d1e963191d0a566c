"""The host's own settings: what it needs to act with no controller and no inventory."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from ..base import defaults
from ..base.files import FORMAT, from_record
from ..base.layout import Layout


@dataclass(frozen=True)
class HostConfig:
    """Times are seconds."""

    layout: Layout = field(default_factory=Layout)
    start_timeout: float = defaults.SGLANG_SERVICE_START_TIMEOUT
    stall_timeout: float = defaults.SGLANG_SERVICE_STALL_TIMEOUT
    drain_notice: float = defaults.SGLANG_SERVICE_DRAIN_NOTICE
    drain_timeout: float = defaults.SGLANG_SERVICE_DRAIN_TIMEOUT
    rollback_drain_timeout: float = defaults.SGLANG_SERVICE_ROLLBACK_DRAIN_TIMEOUT
    stop_timeout: float = defaults.SGLANG_SERVICE_STOP_TIMEOUT
    all_reduce_timeout: float = defaults.SGLANG_SERVICE_ALL_REDUCE_TIMEOUT
    lease: float = defaults.SGLANG_SERVICE_LEASE
    watchdog_interval: float = defaults.SGLANG_SERVICE_WATCHDOG_INTERVAL
    watchdog_timeout: float = defaults.SGLANG_SERVICE_WATCHDOG_TIMEOUT
    watchdog_failures: int = defaults.SGLANG_SERVICE_WATCHDOG_FAILURES
    standby_seconds: float = defaults.SGLANG_SERVICE_STANDBY_SECONDS
    standby_ranks: bool = defaults.SGLANG_SERVICE_STANDBY_RANKS
    hold_cold_starts: bool = defaults.SGLANG_SERVICE_HOLD_COLD_STARTS
    read_ahead: bool = defaults.SGLANG_SERVICE_READ_AHEAD
    notify_command: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)  # preflight_ignore, which also holds for the waits for a card
    format: int = FORMAT  # in which records are written: the newest that the running guard reads

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> HostConfig:
        return from_record(cls, {**values, "layout": Layout.from_dict(values.get("layout"))})

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "layout": self.layout.to_dict()}
