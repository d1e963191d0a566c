"""Waiting for the requests of a release that has lost its routes."""

from __future__ import annotations

from ...model.config import HostConfig
from ...model.machine import Machine
from ...model.release import Release
from .liveness import is_hung
from .model import Kind

QUIET_SECONDS = 0.5  # a large request that read the old table takes a moment to reach its engine
PROBE_AFTER, PROBE_SECONDS = 1, 6  # on the way back: between two looks at whether it is hung, and for each


def limit(config: HostConfig, kind: Kind) -> tuple[float, str]:
    """The seconds that requests get, and the variable that says so."""
    if kind == "rollback" and config.rollback_drain_timeout < config.drain_timeout:
        return config.rollback_drain_timeout, "sglang_service_rollback_drain_timeout"
    return config.drain_timeout, "sglang_service_drain_timeout"


def drain(machine: Machine, release: Release, kind: Kind) -> str | None:
    """Returns what there is to say of the requests that it leaves open."""
    seconds, variable = limit(machine.config, kind)
    began = last_seen = probed = machine.clock.monotonic()
    while True:
        count, now = machine.servers.requests_in_flight(release.port), machine.clock.monotonic()
        last_seen = now if count else last_seen
        if now - last_seen >= QUIET_SECONDS or now - began > seconds:
            left = f"{count} requests were still running after {seconds:g} s ({variable}), and may be cut off."
            return left if count else None
        if count and kind != "promotion" and probed + PROBE_AFTER <= now <= began + seconds - PROBE_SECONDS:
            if is_hung(machine, release, PROBE_SECONDS):
                return f"{release.id} makes no tokens, so its {count} requests are not waited for."
            probed = machine.clock.monotonic()
        machine.clock.sleep(0.05)
