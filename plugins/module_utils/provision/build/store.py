"""Builds and pins on the host's disk. A build's record is written last: a folder without one is half-finished."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, cast

from ...base import ownership
from ...base.errors import HearthError
from ...base.files import digest, locked, make_folder, read_if_sound, read_record, sync_folder, write_record
from ...base.layout import Layout
from ...model.build import Build, StoredBuild
from .disk import bytes_used

Record = dict[str, Any]  # the part of a Build that one step of making it finds

BUILD_ID = re.compile(ownership.DIGEST)
RECORD = "build.json"
_UNFINISHED = ".unfinished"  # shows that a folder with no record is ours
_ORIGINALS = r"originals/([0-9a-f]{32}|\.[0-9a-f]{32}\.\w+)?"
_CONTENT = ownership.named(
    r"(env|source|wheels|overlay)/.*",
    _ORIGINALS,
    r"(build|files|integrity)\.json|(requirements|constraints|help)\.txt",
)


def folder(layout: Layout, build_id: str) -> Path:
    if not BUILD_ID.fullmatch(build_id):
        raise HearthError(f"{build_id!r} is not the id of a build. Ids are the folder names under {layout.builds}.")
    return layout.builds / build_id


def building(layout: Layout) -> AbstractContextManager[None]:
    """One change to the builds at a time: they share a cache, and one compilation may take all the memory."""
    return locked(make_folder(layout.builds) / ".lock")


@contextmanager
def fresh_folder(path: Path) -> Iterator[Path]:
    """An empty folder in which to make the build for `path`. After a failure it is gone.

    An engine may be running from a build that is there already, so that one stays until its replacement is whole.
    """
    place = beside(path) if (path / RECORD).exists() else path
    clear(beside(path))
    clear(place)
    (make_folder(place) / _UNFINISHED).touch()
    try:
        yield place
    except BaseException:
        clear(place)
        raise
    (place / _UNFINISHED).unlink()
    if place != path:
        _move_back(path)
        path.rename(replaced_folder(path))
        place.rename(path)
        sync_folder(path.parent)
    _move_back(path)


def beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.new")


def replaced_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}.damaged")


def _move_back(path: Path) -> None:
    """Delete the build that was set aside, and return to `path` what a person had put beside its files."""
    clear(replaced_folder(path))
    for theirs in replaced_folder(path).glob("*"):
        if not os.path.lexists(path / theirs.name):
            theirs.rename(path / theirs.name)
    ownership.remove_if_empty(replaced_folder(path))


def clear(path: Path) -> None:
    """Delete a build's own files. If this is interrupted, what remains is a half-finished build."""
    if (path / RECORD).exists():
        (path / RECORD).replace(path / _UNFINISHED)
    ownership.sweep(path, _CONTENT)
    (path / _UNFINISHED).unlink(missing_ok=True)
    ownership.remove_if_empty(path)


def _is_build(path: Path) -> bool:
    """A name proves too little: a short commit would pass."""
    if not BUILD_ID.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    if (path / _UNFINISHED).exists() or (read_if_sound(path / RECORD) or {}).get("id") == path.name:
        return True
    return (path / "env/pyvenv.cfg").exists() and not ownership.strangers(path, _CONTENT)


def seal(root: Path, patched: Iterable[Path]) -> dict[str, str | None]:
    """Fingerprints of the files that patches changed, for which no wheel or image vouches."""
    return {str(path.relative_to(root)): fingerprint(path) for path in patched}


def fingerprint(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else None


def finished(layout: Layout, build_id: str) -> Build | None:
    """The record of a build that was finished here."""
    path = folder(layout, build_id)
    record = read_if_sound(path / RECORD)
    if record is None or not os.path.isdir(record["path"]) or not path.samefile(record["path"]):
        return None  # an environment names its own path, so it does not survive a move
    return cast(Build, record)


def drop_originals(path: Path) -> None:
    """Free the copies from which 0.2.0 repaired a build."""
    ownership.sweep(path, ownership.named(_ORIGINALS))


def names(layout: Layout) -> list[str]:
    """Of every build, half-finished ones too."""
    return sorted(path.name for path in layout.builds.glob("*") if _is_build(path))


def stored(layout: Layout) -> list[StoredBuild]:
    """Every build. `bytes` counts files that it shares with other builds and the cache."""
    paths = [layout.builds / name for name in names(layout)]
    return [{"id": path.name, "path": str(path), "bytes": bytes_used(path)} for path in paths]


def recall(layout: Layout, question: Mapping[str, Any]) -> Any:
    """What something that can move (a branch, a tag, a set of requirements) was resolved to on this host."""
    record = read_record(_pin_path(layout, question))
    return record["answer"] if record else None


def remember(layout: Layout, question: Mapping[str, Any], answer: Any) -> bool:
    """Store a pin. Returns whether it is new or moved."""
    if recall(layout, question) == answer:
        return False
    make_folder(_pin_path(layout, question).parent)
    write_record(_pin_path(layout, question), {"question": question, "answer": answer})
    return True


def _pin_path(layout: Layout, question: Mapping[str, Any]) -> Path:
    return layout.state / "engine-pins" / f"{digest(question)}.json"
