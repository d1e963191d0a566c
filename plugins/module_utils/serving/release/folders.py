"""Models and adapters in folders of the user's. A release notes what they were, and cannot keep them so."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from ...base.errors import HearthError
from ...base.files import digest
from ...model.checkpoint import CheckpointStatus, FoundCheckpoint
from ...model.machine import Machine
from ...model.release import Checkpoint, StoredRelease


def _with_place(machine: Machine, found: CheckpointStatus) -> str:
    """A folder's identity and its place. Two fine-tunes can have files of the same names, sizes and times."""
    return f"{found['identity']}-{digest([found['path'], str(machine.disk.real_path(Path(found['path'])))], 8)}"


def checkpoint_of(machine: Machine, found: FoundCheckpoint) -> Checkpoint:
    """A release's checkpoint, from what was found on the host."""
    identity = _with_place(machine, found) if "path" in found["spec"] else found["identity"]
    return Checkpoint(spec=found["spec"], path=found["path"], identity=identity)


def edit_notice(machine: Machine, release: StoredRelease, role: str, now: CheckpointStatus) -> str | None:
    """Say so if a folder can be served, but is not what it was. `now` is its status."""
    used = release.checkpoints[role]
    if now["ready"] and "path" in used["spec"] and used["identity"] != _with_place(machine, now):
        return f"{release.service}'s {role} folder, {used['path']}, has changed since it was proven"
    return None


def edited_folders(machine: Machine, release: StoredRelease) -> list[str]:
    """A clause for each folder that has changed. One that cannot be read must not stop a restore."""
    found = []
    for role, used in release.checkpoints.items():
        if "path" in used["spec"]:
            with suppress(HearthError):
                now = machine.checkpoints.status(used["spec"], machine.layout.checkpoints)
                found.append(edit_notice(machine, release, role, now))
    return [notice for notice in found if notice]
