"""Turning variants into releases that no generation holds, and choosing their cards. Reads only."""

from __future__ import annotations

from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import cast

from ...base.files import digest
from ...model.checkpoint import FoundCheckpoint
from ...model.gpus import GpuFacts
from ...model.machine import Machine
from ...model.release import Checkpoint, Identity, StoredRelease
from ...model.specs import ServiceSpec, TextFile
from ...sglang.hicache.tier import without_shared_stores
from ..change.snapshot import Snapshot
from ..generation.state import Generation, Member, started
from ..release.binding import Candidate

FOLLOW_THE_FLAGS = ("admission", "cache")  # these gates test what a release's flags declare


def as_trial(candidate: Candidate, name: str, gpus: list[str]) -> Candidate:
    """A variant as a release, with a disk tier of its own, so that none of its pages reach an engine that serves."""
    real = candidate.identity
    trial = real.in_role("trial", f"{real.service}-{digest([real.id, name, gpus], 8)}")
    checkpoints = {role: cast(Checkpoint, {**each, "identity": trial.id}) for role, each in real.checkpoints.items()}
    identity = replace(trial, gpus=gpus, checkpoints=checkpoints)
    return replace(candidate, identity=replace(identity, args=without_shared_stores(real.args)))


def like_live(machine: Machine, asked: Candidate, live: StoredRelease, member: Member) -> Candidate:
    """The live release as a candidate, where the inventory has moved on from it, or it has been rolled back."""
    folder, files = machine.layout.releases / live.id, {}
    for flag in live.templates:
        path = next(path for path in map(Path, live.files) if path.parent == folder and path.stem == flag)
        files[flag] = TextFile(name=path.name, content=live.files[str(path)]["content"])
    gates = {name: each for name, each in asked.service["gates"].items() if name not in FOLLOW_THE_FLAGS}
    gates.update({name: each for name, each in member["gates"].items() if name in FOLLOW_THE_FLAGS})
    own = {"args": live.args, "env": live.env, "files": files, "gates": gates, "resolved": member["resolved"]}
    checkpoints: dict[str, FoundCheckpoint] = {
        role: {
            "asked": each["spec"],
            "spec": each["spec"],
            **machine.checkpoints.status(each["spec"], machine.layout.checkpoints),
        }
        for role, each in live.checkpoints.items()
    }
    return Candidate(
        service=cast(ServiceSpec, {**asked.service, **own, "gpu_share": live.gpu_share}),
        engine={"image": live.engine["image"] or ""} if live.container else {},
        build_id=live.engine["build"],
        build=machine.builds.status(machine.layout, live.engine["build"]),
        checkpoints=checkpoints,
        cuda_home=live.cuda_home,
        identity=Identity(**{each.name: getattr(live, each.name) for each in fields(Identity)}),
        sizing=None,
    )


def free_cards(snapshot: Snapshot, committed: Generation, facts: GpuFacts, idle: list[str]) -> list[str]:
    """The cards that nothing serves or waits on. A release that was left loaded after a failed gate gives way."""
    kept = {member["release"] for member in started(committed).values()}
    kept.update(snapshot.sleepers)
    taken = set(idle)
    for name in kept & snapshot.releases.keys():
        taken.update(snapshot.releases[name].gpus)
    ours = set()
    for release in snapshot.occupying:
        ours.update(release.gpus)
    free = []
    for gpu in facts["gpus"]:
        uuid = gpu["uuid"]
        if uuid in taken or gpu.get("fault"):
            continue
        if uuid in ours or not snapshot.machine.cards.occupied([uuid], ()):
            free.append(uuid)
    return free


def placed(gpus: list[str], free: list[str], facts: GpuFacts) -> list[str]:
    """Free cards in place of these, if there are enough of the same models. Others would give other figures."""
    models = {gpu["uuid"]: (gpu["name"], gpu["memory_total"]) for gpu in facts["gpus"]}
    if set(gpus) <= set(free):
        return gpus
    lacking, chosen = Counter(models.get(uuid) for uuid in gpus), []
    for uuid in free:
        if lacking[models[uuid]]:
            lacking[models[uuid]] -= 1
            chosen.append(uuid)
    return chosen if len(chosen) == len(gpus) else gpus
