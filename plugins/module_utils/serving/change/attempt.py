"""The evidence of one attempt, gathered step by step."""

from __future__ import annotations

import calendar
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, cast

from ...base.errors import HearthError
from ...base.records import read_dispensable
from ...model.attempt import Attempt, ServiceEvidence
from ...model.machine import Machine
from ...model.protocol import Caller, Report
from ...model.release import Release, StoredRelease
from ...proof.evidence.attempt import engine_notes
from ..generation.state import Generation, load_state, started
from ..release.store import load_releases
from .interruption import note_interruption

Outcome = Literal["committed", "failed", "pending", "verified", "finished"]
_STAMP = re.compile(r"(\d{8}T\d{6})\.(\d{3})Z-")


def attempt_id(kind: str, now: float) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z-{kind}"


def _next_id(machine: Machine, kind: str, now: float) -> str:
    """Evidence is ordered by its ids. So after the clock has stepped back, an id follows the newest one."""
    for folder in sorted(machine.disk.folders(machine.layout.evidence), reverse=True):
        if stamp := _STAMP.match(folder.name):
            newest = calendar.timegm(time.strptime(stamp[1], "%Y%m%dT%H%M%S")) + int(stamp[2]) / 1000
            return attempt_id(kind, max(now, newest + 0.0015))
    return attempt_id(kind, now)


def new_attempt(
    machine: Machine, kind: str, caller: Caller, target: Generation, previous: int | None, releases: dict[str, Release]
) -> Attempt:
    now, members = machine.clock.time(), started(target).values()
    return Attempt(
        id=_next_id(machine, kind, now),
        kind=kind,
        run=caller.run,
        host=caller.host,
        started=now,
        generation=target["number"],
        previous=previous,
        error=None,
        journal=[],
        steps=[],
        routes={alias: name for name, member in target["services"].items() for alias in member["aliases"]},
        services=[_service(releases[m["release"]], m["aliases"]) for m in members if m["release"] in releases],
    )


def _service(release: Release, aliases: list[str]) -> ServiceEvidence:
    ours = release if isinstance(release, StoredRelease) else None
    spec = ours.checkpoints["model"]["spec"] if ours else {}
    return {
        "name": release.service,
        "release": release.id,
        "recipe": ours.recipe if ours else None,
        "aliases": aliases,
        "served_name": release.served_name,
        "checkpoint": {"repo": spec["repo"], "commit": spec["revision"]} if "repo" in spec else spec,
        "engine": ours.engine if ours else {},
        "args": ours.args if ours else {},
        "gpus": [{"uuid": uuid, "name": ours.gpu_names.get(uuid) if ours else None} for uuid in release.gpus],
        "port": release.port,
        "notes": [],
        "gates": [],
    }


def entry(attempt: Attempt, release_id: str) -> ServiceEvidence:
    """Where a release's results go. One that the attempt is not about gets a throwaway entry."""
    for service in attempt["services"]:
        if service["release"] == release_id:
            return service
    return ServiceEvidence(notes=[], gates=[])


def secrets_of(machine: Machine, releases: Mapping[str, Release]) -> list[str]:
    keys = []
    for release in releases.values():
        with suppress(HearthError):
            keys.append(machine.servers.key(release))
        if isinstance(release, StoredRelease):
            keys += release.secrets["texts"]
    return [key for key in keys if key]


def keep_unfinished(machine: Machine, attempt: Attempt) -> None:
    """Copy the evidence so far to the disk, so that a power cut does not take it."""
    with suppress(OSError):
        machine.disk.write_record(machine.layout.state / "attempt.json", attempt, mode=0o600)


def load_unfinished(machine: Machine) -> Attempt | None:
    return cast("Attempt | None", read_dispensable(machine.disk, machine.layout.state / "attempt.json"))


def publish(machine: Machine, attempt: Attempt, outcome: Outcome, keep: bool = True) -> Report:
    """Write the evidence. A full disk must not stop a restore, so then there is no folder."""
    attempt.update({"outcome": outcome, "finished": max(machine.clock.time(), attempt["started"])})
    secrets, evidence, folder = secrets_of(machine, load_releases(machine)), machine.evidence, None
    with suppress(OSError):
        if outcome != "pending":
            machine.disk.remove(machine.layout.state / "attempt.json")
        folder = str(evidence.write(machine.layout.evidence, attempt, secrets)) if keep else None
    notes, table = engine_notes(attempt), evidence.table(attempt, reasons=False)
    return Report(table=table, evidence=folder, public=evidence.public(attempt), notes=notes)


def close_abandoned(machine: Machine, attempt: Attempt, reason: str) -> None:
    """File the evidence of an attempt whose run will not finish it."""
    arrived = attempt["kind"] == "promotion" and load_state(machine).current["run"] == attempt["run"]
    if not arrived:
        attempt["error"] = attempt["error"] or reason
        note_interruption(machine, attempt["run"])
    publish(machine, attempt, "committed" if arrived else "failed")


def publish_metrics(machine: Machine, attempt: Attempt) -> None:
    """The committed generation, and each gate's last result for each of its services, whichever attempt ran it."""
    current, path, now = load_state(machine).current, machine.layout.state / "last-gates.json", machine.clock.time()
    fresh: dict[str, dict[str, Any]] = {}
    for service in attempt["services"]:
        for gate in service["gates"]:
            if gate["status"] != "not_applicable":
                row = {"service": service["name"], "gate": gate["gate"], "passed": True, "time": now}
                fresh.setdefault(f"{service['name']} {gate['gate']}", row)["passed"] &= gate["passed"]
    older = (read_dispensable(machine.disk, path) or {}).get("gates", {})
    last = {**{key: row for key, row in older.items() if row["service"] in current["services"]}, **fresh}
    with suppress(OSError):
        machine.router.write_metrics(machine.layout, {"generation": current["number"], "gates": list(last.values())})
        machine.disk.write_record(path, {"gates": last})
