"""Models and adapters in folders of the user's. A release notes what they were, and cannot keep them so."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..base.errors import HearthError
from ..base.files import digest
from ..machine.interface import Machine
from .model import Checkpoint, StoredRelease
from .store import load_releases


def _with_place(machine: Machine, found: Mapping[str, Any]) -> str:
    """Two fine-tunes of one model can have files of the same names, sizes and times, so the place counts too."""
    return f"{found['identity']}-{digest([found['path'], str(machine.disk.real_path(Path(found['path'])))], 8)}"


def as_checkpoint(machine: Machine, service: str, found: Mapping[str, Any]) -> Checkpoint:
    """Version 0.1 left the place out. A folder that it gave the service stays so, or upgrading would restart it."""
    identity, path = found["identity"], found["path"]
    if "path" in found["spec"]:
        stored = [each for each in load_releases(machine).values() if isinstance(each, StoredRelease)]
        used = [it for each in stored if each.service == service for it in each.checkpoints.values()]
        if not any((it["identity"], it["path"]) == (identity, path) for it in used):
            identity = _with_place(machine, found)
    return Checkpoint(spec=found["spec"], path=path, identity=identity)


def edited_folders(machine: Machine, release: StoredRelease) -> list[str]:
    """Those that can be served, but are not what they were. One that cannot be read must not stop a restore."""
    found = []
    for role, used in ((role, used) for role, used in release.checkpoints.items() if "path" in used["spec"]):
        with suppress(HearthError):
            now = machine.checkpoints.status(used["spec"], machine.layout.checkpoints)
            if now["ready"] and used["identity"] not in (now["identity"], _with_place(machine, now)):
                found.append(f"{release.service}'s {role} folder, {used['path']}, has changed since it was proven")
    return found
