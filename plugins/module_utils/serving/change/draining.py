"""Waiting for the requests of a release that gets no new ones."""

from __future__ import annotations

from ...model.config import HostConfig
from ...model.machine import Machine
from ...model.release import Release
from ..release import sleepers
from ..release.store import load_releases
from .liveness import is_hung
from .model import Kind

QUIET_SECONDS = 0.5  # a large request that read the old table takes a moment to reach its engine
PROBE_AFTER, PROBE_SECONDS = 1, 6  # on the way back: between two looks at whether it is hung, and for each


def limit(config: HostConfig, kind: Kind) -> tuple[float, str]:
    """The seconds that requests get, and the variable that says so."""
    if kind == "rollback" and config.rollback_drain_timeout < config.drain_timeout:
        return config.rollback_drain_timeout, "sglang_service_rollback_drain_timeout"
    return config.drain_timeout, "sglang_service_drain_timeout"


def drain(machine: Machine, release: Release, kind: Kind, since: float | None = None) -> str | None:
    """Wait for the release's requests. Returns a sentence about those that it leaves open, if there are any."""
    seconds, variable = limit(machine.config, kind)
    last_seen = probed = machine.clock.monotonic()
    began = probed if since is None else since
    last_probe = began + seconds - PROBE_SECONDS
    while True:
        count = machine.servers.requests_in_flight(release.port)
        now = machine.clock.monotonic()
        is_over = now - began > seconds
        if not count:
            if is_over or now - last_seen >= QUIET_SECONDS:
                return None
        elif is_over:
            return f"{count} requests were still running after {seconds:g} s ({variable}), and may be cut off."
        else:
            last_seen = now
            if kind != "promotion" and probed + PROBE_AFTER <= now <= last_probe:
                if is_hung(machine, release, PROBE_SECONDS):
                    return f"{release.id} makes no tokens, so its {count} requests are not waited for."
                probed = machine.clock.monotonic()
        machine.clock.sleep(0.05)


def drain_all(machine: Machine) -> list[str]:
    """Wait for the requests of every engine, under one limit. Returns a sentence for each that has some left."""
    began, found = machine.clock.monotonic(), []
    for release in load_releases(machine).values():
        if machine.servers.inspect(release).state == "running" and release.id not in sleepers.load(machine):
            unfinished = drain(machine, release, "restore", since=began)
            if unfinished:
                found.append(unfinished)
    return found
