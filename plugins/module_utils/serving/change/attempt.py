"""The evidence of one attempt, gathered step by step."""

from __future__ import annotations

import calendar
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from ...base.errors import HearthError
from ...base.records import read_dispensable
from ...model.attempt import Attempt, AttemptKind, NamedCard, Outcome, ServiceEvidence
from ...model.machine import Machine
from ...model.protocol import Caller, Report
from ...model.release import Release, StoredRelease
from ...proof.evidence.attempt import engine_notes
from ..generation.state import Generation, load_state, started
from ..release.store import load_releases
from .interruption import note_interruption

_STAMP = re.compile(r"(\d{8}T\d{6})\.(\d{3})Z-")


def attempt_id(kind: str, now: float) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z-{kind}"


def _next_id(machine: Machine, kind: str, now: float) -> str:
    """An id that sorts after all stored evidence, even if the clock has stepped back."""
    for folder in sorted(machine.disk.folders(machine.layout.evidence), reverse=True):
        stamp = _STAMP.match(folder.name)
        if stamp:
            seconds = calendar.timegm(time.strptime(stamp[1], "%Y%m%dT%H%M%S"))
            newest = seconds + int(stamp[2]) / 1000
            return attempt_id(kind, max(now, newest + 0.0015))
    return attempt_id(kind, now)


def new_attempt(
    machine: Machine,
    kind: AttemptKind,
    caller: Caller,
    target: Generation,
    previous: int | None,
    releases: dict[str, Release],
) -> Attempt:
    now = machine.clock.time()
    routes: dict[str, str | None] = {}
    for name, member in target["services"].items():
        routes.update(dict.fromkeys(member["aliases"], name))
    services = []
    for member in started(target).values():
        if member["release"] in releases:
            services.append(_service(releases[member["release"]], member["aliases"]))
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
        routes=routes,
        services=services,
    )


def _service(release: Release, aliases: list[str]) -> ServiceEvidence:
    service = ServiceEvidence(
        name=release.service,
        release=release.id,
        recipe=None,
        aliases=aliases,
        served_name=release.served_name,
        checkpoint={},
        engine={},
        args={},
        gpus=[NamedCard(uuid=uuid, name=None) for uuid in release.gpus],
        port=release.port,
        notes=[],
        gates=[],
    )
    if isinstance(release, StoredRelease):
        spec = release.checkpoints["model"]["spec"]
        service.update({"recipe": release.recipe, "checkpoint": spec, "engine": release.engine, "args": release.args})
        if "repo" in spec:
            service["checkpoint"] = {"repo": spec["repo"], "commit": spec["revision"]}
        for card in service["gpus"]:
            card["name"] = release.gpu_names.get(card["uuid"])
    return service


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
    attempt["outcome"] = outcome
    attempt["finished"] = max(machine.clock.time(), attempt["started"])
    secrets = secrets_of(machine, load_releases(machine))
    folder = None
    with suppress(OSError):
        if outcome != "pending":
            machine.disk.remove(machine.layout.state / "attempt.json")
        if keep:
            folder = str(machine.evidence.write(machine.layout.evidence, attempt, secrets))
    return Report(
        table=machine.evidence.table(attempt, reasons=False),
        evidence=folder,
        public=machine.evidence.public(attempt),
        notes=engine_notes(attempt),
    )


def close_abandoned(machine: Machine, attempt: Attempt, reason: str) -> None:
    """File the evidence of an attempt whose run will not finish it."""
    if attempt["kind"] == "promotion" and load_state(machine).current["run"] == attempt["run"]:
        publish(machine, attempt, "committed")
        return
    attempt["error"] = attempt["error"] or reason
    note_interruption(machine, attempt["run"])
    publish(machine, attempt, "failed")
