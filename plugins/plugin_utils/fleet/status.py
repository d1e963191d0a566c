"""The hosts of status.yml side by side: how they differ, one table, and status.json."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from ...module_utils.model.pins import service_of
from ...module_utils.model.status import GenerationStatus, HostStatus
from ...module_utils.proof.evidence.table import grid

HEADINGS = ["host", "state", "generation", "change", "by", "services", "GPUs", "driver", "drift"]


class Reading(TypedDict):
    status: HostStatus | None
    lines: list[str]
    error: str  # why there is no status
    unreachable: bool


def add_peer_drift(statuses: Mapping[str, HostStatus]) -> None:
    """Find hosts that give one pin different values. The inventory names a branch, so it agrees with each of them.

    Whatever else could differ, the inventory spells out, and each host has been compared with that.
    """
    for name in sorted({name for status in statuses.values() for name in status["pins"]}):
        values = {host: status["pins"][name] for host, status in statuses.items() if name in status["pins"]}
        counts = Counter(values.values())
        for host, value in values.items():
            rivals = [other for other, theirs in values.items() if theirs != value and counts[theirs] >= counts[value]]
            if rivals:
                statuses[host]["drift"].append(_pin_words(name, value, rivals, values))


def _pin_words(name: str, value: str, rivals: list[str], values: Mapping[str, str]) -> str:
    peers = ", ".join(rivals)
    if service := service_of(name):
        return f"it differs from its peers {peers}: {service} has another {name.split(' ', 2)[2]}"
    theirs = " or ".join(dict.fromkeys(_short(values[host]) for host in rivals))
    return f"it differs from its peers {peers}: the {name} is {_short(value)} here, and {theirs} there"


def _short(value: str) -> str:
    """A commit, or an image's digest."""
    digest = value.rpartition(":")[2]
    return digest[:12] if len(digest) >= 40 else value


def state_of(reading: Reading) -> str:
    status = reading["status"]
    if status is None:
        return "unreachable" if reading["unreachable"] else "unknown"
    if status["out_of_service"]:
        return "out of service"
    if status["pending"]:
        return "awaits approval"
    if status["change"]:
        return "changing"
    started = [name for name, service in _committed(status)["services"].items() if service["state"] == "started"]
    releases = _committed(status)["releases"]
    broken = {name for card in status["dead_cards"] for name in card["services"]}
    up = [name for name in started if status["releases"].get(releases[name]) == "running" and name not in broken]
    if not started:
        return "idle"
    if not up:
        return "down"
    return "serving" if up == started and not status["trouble"] else "partly down"


def _committed(status: HostStatus) -> GenerationStatus:
    return next(each for each in status["generations"] if each["number"] == status["committed"])


def table(readings: Mapping[str, Reading]) -> list[str]:
    rows = [HEADINGS]
    for host, reading in readings.items():
        cells = _cells(reading["status"]) if reading["status"] else []
        rows.append([host, state_of(reading), *cells, *["-"] * (len(HEADINGS) - 2 - len(cells))])
    return grid(rows)


def _cells(status: HostStatus) -> list[str]:
    generation = _committed(status)
    services = []
    for name, service in generation["services"].items():
        services.append(name if service["state"] == "started" else f"{name} (stopped)")
    dead = {card["uuid"] for card in status["dead_cards"]}
    sound = [gpu for gpu in status["gpus"] if gpu["uuid"] not in dead]
    return [
        str(status["committed"]),
        generation["run"] or "-",
        _maker(generation),
        ", ".join(services) or "-",
        f"{len(sound)}, {len(dead)} DEAD" if dead else str(len(sound)),
        status["driver"] or "-",
        str(len(status["drift"]) or "none"),
    ]


def _maker(generation: GenerationStatus) -> str:
    made_by = generation["made_by"]
    if not made_by:
        return "-"
    if not made_by["commit"]:
        return made_by["who"]
    commit, dash, dirty = made_by["commit"].partition("-")
    return f"{made_by['who']}, {commit[:8]}{dash}{dirty}"


def details(reading: Reading) -> list[str]:
    status = reading["status"]
    if status is None:
        return [f"It could not be read: {reading['error']}"]
    return [*reading["lines"], *([f"DRIFT: {text}." for text in status["drift"]] or ["No drift."])]


def document(readings: Mapping[str, Reading], now: float) -> dict[str, Any]:
    """What status.json holds."""
    hosts: dict[str, Any] = {}
    for host, reading in readings.items():
        hosts[host] = {"state": state_of(reading), "error": reading["error"] or None, **(reading["status"] or {})}
    return {
        "format": 1,
        "time": now,
        "drifted": [host for host, each in hosts.items() if each.get("drift")],
        "unread": [host for host, each in hosts.items() if each["error"]],
        "hosts": hosts,
    }
