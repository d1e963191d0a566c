"""Models and adapters in folders of the user's. A release notes what they were, and cannot keep them so."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import digest
from ...model.machine import Machine
from ...model.release import Checkpoint, StoredRelease
from .store import load_releases


def _with_place(machine: Machine, found: Mapping[str, Any]) -> str:
    """Two fine-tunes of one model can have files of the same names, sizes and times, so the place counts too."""
    return f"{found['identity']}-{digest([found['path'], str(machine.disk.real_path(Path(found['path'])))], 8)}"


class CheckpointMaker:
    """Makes a release's checkpoints from what was found on the host. It reads the stored releases at most once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    @cached_property
    def _stored(self) -> set[tuple[str, str, str]]:
        ours = [each for each in load_releases(self._machine).values() if isinstance(each, StoredRelease)]
        return {(each.service, it["identity"], it["path"]) for each in ours for it in each.checkpoints.values()}

    def of(self, service: str, found: Mapping[str, Any]) -> Checkpoint:
        """Version 0.1 left the place out. A folder that it gave the service stays so, or upgrading would restart it."""
        identity, path = found["identity"], found["path"]
        if "path" in found["spec"] and (service, identity, path) not in self._stored:
            identity = _with_place(self._machine, found)
        return Checkpoint(spec=found["spec"], path=path, identity=identity)


def edit_notice(machine: Machine, release: StoredRelease, role: str, now: Mapping[str, Any]) -> str | None:
    """For a folder that can be served, but is not what it was. `now` is its status."""
    used = release.checkpoints[role]
    if now["ready"] and used["identity"] != now["identity"] and used["identity"] != _with_place(machine, now):
        return f"{release.service}'s {role} folder, {used['path']}, has changed since it was proven"
    return None


def edited_folders(machine: Machine, release: StoredRelease) -> list[str]:
    """One that cannot be read must not stop a restore."""
    found = []
    for role, used in release.checkpoints.items():
        if "path" in used["spec"]:
            with suppress(HearthError):
                now = machine.checkpoints.status(used["spec"], machine.layout.checkpoints)
                found.append(edit_notice(machine, release, role, now))
    return [notice for notice in found if notice]
