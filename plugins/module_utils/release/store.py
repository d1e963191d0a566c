"""Releases on the disk: their records, their files, and what their starts have shown."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..base.errors import Damaged, HearthError
from ..base.files import from_record
from ..base.layout import Layout
from ..base.records import Twice, read_dispensable
from ..base.specs import implied_kind, no_secrets
from ..machine.interface import Machine
from .model import AdoptedServer, Named, Release, StoredRelease


def lost_notice(release_id: str) -> str:
    return f"The record of {release_id} is lost, and so is its copy. site.yml writes it anew, if the inventory has it."


class _Releases(dict[str, Release]):
    def __missing__(self, release_id: str) -> Release:
        raise HearthError(lost_notice(release_id))


def _parse(record: dict[str, Any]) -> Release:
    if record.get("adopted"):
        return from_record(AdoptedServer, record)
    added: dict[str, Any] = {"peer": None, "cache": None, "gpu_share": None, "kind": implied_kind(record["args"])}
    added.update(secrets=no_secrets(), switched_off=[], media_hosts=[], peers=[], shield=0)
    return from_record(StoredRelease, {**added, **record})


@lru_cache(maxsize=256)
def _places(state: Path, release_id: str) -> tuple[Path, Path]:
    layout = Layout(state=state)
    return layout.releases / release_id / "release.json", layout.copies / release_id / "release.copy"


def release_record(machine: Machine, release_id: str) -> Twice[Release]:
    return Twice(machine.disk, *_places(machine.layout.state, release_id), _parse)


def release_ids(machine: Machine) -> list[str]:
    """Of all that have left a trace, whether or not their record can be read."""
    places = (machine.layout.releases, machine.layout.copies)
    return sorted({folder.name for place in places for folder in machine.disk.folders(place)})


def load_releases(machine: Machine) -> dict[str, Release]:
    """One whose record and copy are both damaged is left out."""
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
    """The record is written last: a release exists only once all its files do."""
    for path, file in release.files.items() if isinstance(release, StoredRelease) else ():
        machine.disk.write(Path(path), file["content"], file["mode"], file["group"])
    release_record(machine, release.id).write(asdict(release))


def remove_release(machine: Machine, release_id: str) -> None:
    """It needs no record, so it also clears away one that is lost."""
    record, unit = release_record(machine, release_id), machine.layout.units / f"sglang-{release_id}.service"
    for path in (record.copy.parent, record.path, unit, record.path.parent):
        machine.disk.remove(path)


def drifted_files(machine: Machine, release: Named) -> list[str]:
    """Those that were edited or removed."""
    files = release.files if isinstance(release, StoredRelease) else {}
    return [path for path, file in files.items() if machine.disk.read(Path(path)) != file["content"].encode()]


def repair_files(machine: Machine, release: Release) -> list[str]:
    """Put back a release's files. Returns a line for each edited one, with where it was kept."""
    if not isinstance(release, StoredRelease):
        return []
    drifted, lines = drifted_files(machine, release), []
    for path in map(Path, drifted):
        if kept := keep_aside(machine, path, release.id):
            lines.append(f"The edited file is kept as {kept}.")
        file = release.files[str(path)]
        machine.disk.write(path, file["content"], file["mode"], file["group"])
    if drifted:
        machine.servers.reload()
    return lines


def keep_aside(machine: Machine, path: Path, owner: str) -> Path | None:
    """Copy a file that is about to be replaced, if it is there. Returns where to."""
    content = machine.disk.read(path)
    if content is None:
        return None
    kept = machine.layout.state / "edited" / f"{owner}.{path.name}.{machine.clock.time():.0f}"
    machine.disk.write(kept, content, 0o600)
    return kept


def observed_path(machine: Machine, release_id: str) -> Path:
    return machine.layout.releases / release_id / "observed.json"


def observed(machine: Machine, release_id: str) -> dict[str, Any]:
    """What earlier starts of a release showed: `start_seconds`, `resolved`, `speed`, `all_reduce`, and so on."""
    return read_dispensable(machine.disk, observed_path(machine, release_id)) or {}


def note_observed(machine: Machine, release_id: str, **values: Any) -> None:
    """Remember more about a release. A full disk must not stop a restore, so this may do nothing."""
    with suppress(OSError):
        machine.disk.write_record(observed_path(machine, release_id), {**observed(machine, release_id), **values})
