"""Releases on the disk: their records, their files, and what their starts have shown."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from ...base import migration
from ...base.errors import Damaged, HearthError
from ...base.files import from_record
from ...base.layout import Layout
from ...base.records import Twice, read_dispensable
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import AdoptedServer, Named, Release, StoredRelease
from ...sglang.keys import is_our_key_file

_ID = re.compile(r"[a-z0-9][a-z0-9_-]*-[0-9a-f]{8}(-rehearsal|-trial)?")
REFERENCE = "reference.json"  # of the fidelity gate
# Ours in a release's folder, even if its record is lost.
OWN_NAMES = ("config.yaml", "environment", "observed.json", "serve.py", "policy.json", "hidden.re", REFERENCE)


def lost_notice(release_id: str) -> str:
    return f"The record of {release_id} is lost, and so is its copy. site.yml writes it anew, if the inventory has it."


class _Releases(dict[str, Release]):
    def __missing__(self, release_id: str) -> Release:
        raise HearthError(lost_notice(release_id))


def _parse(machine: Machine, record: dict[str, Any]) -> Release:
    record = migration.read_release(record, machine.disk.real_path)
    if record.get("adopted"):
        return from_record(AdoptedServer, record)
    return from_record(StoredRelease, record)


@lru_cache(maxsize=256)
def _places(state: Path, release_id: str) -> tuple[Path, Path]:
    layout = Layout(state=state)
    return layout.releases / release_id / "release.json", layout.copies / release_id / "release.copy"


def release_record(machine: Machine, release_id: str) -> Twice[Release]:
    return Twice(machine.disk, *_places(machine.layout.state, release_id), partial(_parse, machine))


def release_ids(machine: Machine) -> list[str]:
    """The ids of all releases that have left a trace, whether or not their record can be read."""
    places = (machine.layout.releases, machine.layout.copies)
    names = {folder.name for place in places for folder in machine.disk.folders(place)}
    return sorted(name for name in names if _ID.fullmatch(name) and _has_trace(machine, name))


def _has_trace(machine: Machine, name: str) -> bool:
    """Whether something of ours is there. A name proves too little: a user's app-20260101 would pass."""
    disk, (record, copy) = machine.disk, _places(machine.layout.state, name)
    if disk.modified(copy) is not None:
        return True
    if disk.modified(unit_path(machine, name)) is not None:
        return True
    if is_our_key_file(disk.read(record.with_name("config.yaml")) or b""):
        return True
    return (read_dispensable(disk, record) or {}).get("id") == name


def unit_path(machine: Machine, release_id: str) -> Path:
    return machine.layout.units / f"sglang-{release_id}.service"


def load_releases(machine: Machine) -> dict[str, Release]:
    """Every stored release, but for those whose record and copy are both damaged."""
    found = _Releases()
    for name in release_ids(machine):
        try:
            release = release_record(machine, name).read()
        except Damaged:
            continue
        if release:
            found[release.id] = release
    return found


def save_release(machine: Machine, release: Release) -> None:
    """Write a release's files, and last its record, so that it exists only once they all do."""
    if isinstance(release, StoredRelease):
        for path, file in release.files.items():
            machine.disk.write(Path(path), file["content"], file["mode"], file["group"])
    write_release_record(machine, release)


def write_release_record(machine: Machine, release: Release) -> None:
    release_record(machine, release.id).write({**asdict(release), "format": machine.config.format})


def remove_release(machine: Machine, release_id: str) -> None:
    """Remove a release, even one that is lost. A person's edits are saved, and what they added stays."""
    disk, record = machine.disk, release_record(machine, release_id)
    folder = record.path.parent
    ours = [unit_path(machine, release_id), *(folder / name for name in OWN_NAMES)]
    release = None
    with suppress(Damaged):
        release = record.read()
    if isinstance(release, StoredRelease):
        ours += map(Path, release.files)
        for path in edited_files(machine, release):
            keep_copy_of(machine, path, release_id)
    elif release is None:
        ours.append(folder / "hearth_shield")
    if release and release.role == "rehearsal":
        ours += [folder / "model", folder / "draft"]  # copies of a checkpoint's small files
    for path in dict.fromkeys([*ours, record.copy, record.path]):
        disk.remove(path)
    subfolders = {path.parent for path in ours if folder in path.parent.parents}
    for emptied in (*sorted(subfolders, reverse=True), record.copy.parent, folder):
        disk.remove_if_empty(emptied)


def edited_files(machine: Machine, release: Named) -> list[Path]:
    return [path for path in map(Path, drifted_files(machine, release)) if machine.disk.read(path)]


def drifted_files(machine: Machine, release: Named) -> list[str]:
    """The files of a release that were edited or removed."""
    files = release.files if isinstance(release, StoredRelease) else {}
    return [path for path, file in files.items() if machine.disk.read(Path(path)) != file["content"].encode()]


def repair_files(machine: Machine, release: Release) -> list[str]:
    """Put back a release's files. Returns a line for each edited one, with where it was kept."""
    if not isinstance(release, StoredRelease):
        return []
    drifted, lines = drifted_files(machine, release), []
    for path in map(Path, drifted):
        kept = keep_copy_of(machine, path, release.id)
        if kept:
            lines.append(f"The edited file is kept as {kept}.")
        file = release.files[str(path)]
        machine.disk.write(path, file["content"], file["mode"], file["group"])
    if drifted:
        machine.servers.reload()
    return lines


def keep_copy_of(machine: Machine, path: Path, owner: str) -> Path | None:
    """Copy a file that is about to be replaced, if it is there. Returns where to."""
    content = machine.disk.read(path)
    if content is None:
        return None
    kept = machine.layout.edited / f"{owner}.{path.name}.{machine.clock.time():.0f}"
    machine.disk.write(kept, content, 0o600)
    return kept


def observed_path(machine: Machine, release_id: str) -> Path:
    return machine.layout.releases / release_id / "observed.json"


def observed(machine: Machine, release_id: str) -> Observed:
    """What earlier starts of a release showed."""
    return cast(Observed, read_dispensable(machine.disk, observed_path(machine, release_id)) or {})


def slowest_start(machine: Machine, release_id: str) -> float:
    """Its seconds, or 0 if the release has never started."""
    seen = observed(machine, release_id)
    return seen.get("slowest_start", seen.get("start_seconds", 0))


def note_observed(machine: Machine, release_id: str, values: Observed) -> None:
    """Remember more about a release. A full disk must not stop a restore, so this may do nothing."""
    with suppress(OSError):
        machine.disk.write_record(observed_path(machine, release_id), {**observed(machine, release_id), **values})
