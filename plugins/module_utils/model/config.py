"""The host's own settings: what it needs to act with no controller and no inventory."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.files import FORMAT, from_record
from ..base.layout import Layout


@dataclass(frozen=True)
class HostConfig:
    """Times are seconds. The defaults are those of the role sglang_service."""

    layout: Layout = field(default_factory=Layout)
    start_timeout: float = 3600
    stall_timeout: float = 300
    drain_timeout: float = 300
    rollback_drain_timeout: float = 20
    stop_timeout: float = 60
    all_reduce_timeout: float = 120
    lease: float = 60
    watchdog_interval: float = 30
    watchdog_timeout: float = 120
    watchdog_failures: int = 3
    standby_seconds: float = 86400
    standby_ranks: bool = False
    hold_cold_starts: bool = False
    read_ahead: bool = True
    notify_command: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)  # preflight_ignore, which also holds for the waits for a card
    format: int = FORMAT  # in which records are written: the newest that the running guard reads

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> HostConfig:
        return from_record(cls, {**values, "layout": Layout.from_dict(values.get("layout"))})

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "layout": self.layout.to_dict()}
