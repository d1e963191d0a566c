"""The references of the fidelity gate: which ones a release is held to, and where they are kept.

Each proven release has one beside its record. Nothing that serves depends on it, and no rollback reads it before
service is back.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.files import digest
from ...base.records import read_dispensable
from ...model.fidelity import GATE, Origin, Reference, Yardsticks, sealed, unknown_origin, unsealed
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import Named, Release, StoredRelease
from ...sglang import scoring
from ..generation.history import lineage
from ..generation.state import Generation, Member, State, load_state, started
from ..release.store import REFERENCE, load_releases, note_observed, observed
from .checks import direct_target

LIVE_SECONDS = 120  # for a release that is being replaced, which may be why


def is_wanted(member: Member) -> bool:
    return GATE in member["gates"] and not member["gates"][GATE].get("skip")


def _path(machine: Machine, release_id: str) -> Path:
    return machine.layout.releases / release_id / REFERENCE


def stored(machine: Machine, release_id: str) -> Reference | None:
    return unsealed(read_dispensable(machine.disk, _path(machine, release_id)))


def store(machine: Machine, release_id: str, reference: Reference) -> None:
    """On a full disk it is left out, and the release is measured again before it is replaced."""
    with suppress(OSError):
        machine.disk.write_record(_path(machine, release_id), sealed(reference), mode=0o600)


def origin_of(machine: Machine, release: Release) -> Origin:
    if not isinstance(release, StoredRelease):
        return unknown_origin(release.id)
    checkpoint = release.checkpoints["model"]
    model, folder = checkpoint["spec"].get("repo") or checkpoint["spec"]["path"], Path(checkpoint["path"])
    config = _json(machine, folder / "config.json")
    return Origin(
        release=release.id,
        model=model,
        shape=scoring.shape(config),
        quantization=scoring.quantization(config, _json(machine, folder / scoring.QUANTIZATION_FILE)),
        precision=scoring.precision(release.args),
        prompting=digest([model, scoring.prompting({**release.args, **release.templates})]),
    )


def _json(machine: Machine, path: Path) -> dict[str, Any]:
    """A checkpoint need not have the file, and a user's folder may have been edited since the engine read it."""
    try:
        return dict(json.loads(machine.disk.read(path) or b"{}"))
    except (ValueError, TypeError, OSError):
        return {}


def predecessors(current: Generation, name: str, member: Member) -> list[str]:
    """The services whose callers this one gets: itself first, and then whichever have its aliases now."""
    found = [name] if name in current["services"] else []
    for other, each in current["services"].items():
        if other != name and set(each["aliases"]) & set(member["aliases"]):
            found.append(other)
    return found


def _last_proven(machine: Machine, state: State, name: str) -> Reference | None:
    """A service's reference. One that was changed while it was parked has only that of an earlier release."""
    for generation in lineage(state, state.current):
        member = generation["services"].get(name)
        if member is None:
            break
        reference = stored(machine, member["release"])
        if reference or member["state"] == "started":
            return reference
    return None


def earlier(machine: Machine, state: State, name: str, member: Member) -> list[Reference]:
    """What a promotion holds a service to."""
    found: list[Reference] = []
    for service in predecessors(state.current, name, member):
        reference = _last_proven(machine, state, service)
        if reference and reference not in found:
            found.append(reference)
    return found


def own(machine: Machine, release: Release) -> Yardsticks:
    """What a live release is held to: what it was proven against, whatever has come and gone since."""
    reference = stored(machine, release.id)
    return Yardsticks(origin_of(machine, release), [reference] if reference else [])


def note_proven(
    machine: Machine, release: Release, member: Member, handed_on: Sequence[Reference], reason: str | None
) -> None:
    """Keep what the gate handed on. A release that it could not judge hands on what it was given."""
    if not handed_on and not stored(machine, release.id):
        handed_on = earlier(machine, load_state(machine), release.service, member)
    if handed_on:
        store(machine, release.id, handed_on[0])
    if reason:
        note_observed(machine, release.id, Observed(shift_reason=reason))


def to_prove_again(
    machine: Machine, current: Generation, target: Generation, releases: Mapping[str, Named], reason: str | None
) -> list[str]:
    """The services whose numbers must be judged even if nothing else about them changes.

    One that gives vectors or scores may be taking over an alias. And a reason may be for a drift that verify.yml found.
    """
    found = []
    for name, member in started(target).items():
        if not is_wanted(member):
            continue
        takes_over = releases[member["release"]].kind != "chat" and set(predecessors(current, name, member)) - {name}
        is_all_that_changes = reason and target["number"] == current["number"]
        if takes_over or (is_all_that_changes and observed(machine, member["release"]).get("shift_reason") != reason):
            found.append(name)
    return found


def measure_live(machine: Machine, current: Generation, name: str, member: Member) -> list[str]:
    """Give a reference to each release that serves without one, before `member` takes its place.

    A release that cannot be measured stops nothing: it may be broken, and about to be mended. Returns what to say.
    """
    from ...proof.gates.catalog import check_options

    lines: list[str] = []
    if not is_wanted(member):
        return lines
    serving, releases = started(current), load_releases(machine)
    for service in predecessors(current, name, member):
        release = releases.get(serving[service]["release"]) if service in serving else None
        if release is None or release.id == member["release"] or stored(machine, release.id):
            continue
        if release.kind == "chat" and not isinstance(release, StoredRelease):  # nobody knows which model it has
            continue
        kept: list[Reference] = []
        result = None
        if machine.servers.inspect(release).state == "running" and machine.engines.is_ready(release):
            options = check_options(GATE, member["gates"][GATE])
            options["timeout"] = min(options["timeout"], LIVE_SECONDS)
            given = Yardsticks(origin_of(machine, release), keep=kept.append)
            result = machine.engines.run_gate(GATE, replace(direct_target(machine, release), fidelity=given), options)
        if kept:
            store(machine, release.id, kept[0])
            lines.append(f"Took the fingerprint of {release.id}, which had none, to compare {name} with.")
        elif result is None or result["status"] == "failed":
            lines.append(f"{release.id} has no fingerprint and could not give one, so {name} is not compared with it.")
    return lines


def _canary_path(machine: Machine) -> Path:
    return machine.layout.run / "canary.json"


def keep_canary(machine: Machine, references: Mapping[str, Reference]) -> None:
    """For the promotion that is being opened."""
    if references:
        machine.disk.write_record(_canary_path(machine), {"services": references}, mode=0o600)
    elif machine.disk.modified(_canary_path(machine)) is not None:
        machine.disk.remove(_canary_path(machine))


def of_canary(machine: Machine, name: str) -> Reference | None:
    record = read_dispensable(machine.disk, _canary_path(machine))
    return record["services"].get(name) if record else None
