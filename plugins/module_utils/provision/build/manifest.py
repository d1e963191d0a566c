"""What each file of a build's environment must be, and the kept copies from which an edit is undone offline.

BUILD/files.json          each file's state and hash
BUILD/originals/DIGEST    one package's sources, end to end; builds with the same package share it as a hard link

Installed files are hard links that uv's cache and other builds share. So an edit leaves no sound copy among those.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...base.errors import HearthError
from ...base.files import digest, make_folder, read_record, write_atomic
from ...model.build import Edit
from . import integrity, store

FILES = "files.json"
ORIGINALS = "originals"
SECOND = 10**9
_UNPACKING = 600 * SECOND  # the longest that we take uv to have needed for one wheel
_LARGEST_KEPT = 2 * 2**20
_UVS_OWN = re.compile(r"^(?!.*/site-packages/)|\.dist-info/|/_virtualenv\.")


class State(NamedTuple):
    mode: int
    size: int
    time: int  # of the last write, in nanoseconds; 0 if that is lost
    link: str


class Row(NamedTuple):
    state: State
    hash: str  # as a wheel's RECORD spells SHA-256; empty for a link, and for content that is lost
    package: str  # the stem of its dist-info folder, as torch-2.9.1; empty for what was made here
    pack: str = ""  # with `offset`, where its copy is
    offset: int = 0


def states(lines: Iterable[bytes]) -> dict[str, State]:
    found = {}
    for line in lines:
        mode, size, time, names = os.fsdecode(line).split(" ", 3)
        (seconds, _dot, part), (path, _slashes, link) = time.partition("."), names[2:].partition("//")
        found[path] = State(int(mode, 8), int(size), int(seconds) * SECOND + int(part[:9]), link)
    return found


def hash_of(blocks: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for block in blocks:
        hasher.update(block)
    return base64.urlsafe_b64encode(hasher.digest()).decode().rstrip("=")


def hash_file(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    with open(path, "rb") as stream:
        return hash_of(iter(lambda: stream.read(2**20), b""))


@dataclass
class Manifest:
    folder: Path
    rows: dict[str, Row]  # by path under env/

    def path(self, name: str) -> Path:
        return self.folder / "env" / name

    @classmethod
    def read(cls, folder: Path) -> Manifest | None:
        """None if there is none or it is damaged: the wheels' own records can give another."""
        with suppress(HearthError, KeyError, TypeError, ValueError):
            rows = (read_record(folder / FILES) or {})["files"]
            return cls(folder, {name: Row(State(*state), *rest) for name, (state, *rest) in rows.items()})
        return None

    @classmethod
    def of_finished(cls, folder: Path, present: Mapping[str, State]) -> Manifest:
        """For a build that has no manifest, as 0.1.1 made them. Its seal knows the files that patches changed."""
        record, finished = read_record(folder / store.RECORD) or {}, (folder / store.RECORD).stat().st_mtime_ns
        manifest = cls._of_wheels(folder, present, ())
        unclaimed = present.keys() - manifest.rows
        added = {name for name in unclaimed if present[name].time > finished and not _UVS_OWN.search(name)}
        manifest.accept(present, unclaimed - added)
        for sealed, mark in record.get("seal", {}).items():
            name, path = sealed.removeprefix("env/"), folder / sealed
            if store.seal(folder, [path])[sealed] == mark:
                manifest.accept(present, [name])
            elif mark is None:
                manifest.rows.pop(name, None)
            elif not path.is_dir():  # the wheel's copy would lack the patch
                manifest.rows[name] = Row(State(0o644, -1, 0, ""), "", "")
        return manifest

    @classmethod
    def of_installed(cls, folder: Path, present: Mapping[str, State], began: int) -> Manifest:
        """For an environment that uv has just filled. Only what is older came from its cache, and may be edited."""
        manifest = cls._of_wheels(folder, present, {name for name, state in present.items() if state.time >= began})
        manifest.accept(present, present.keys() - manifest.rows)
        return manifest

    @classmethod
    def _of_wheels(cls, folder: Path, present: Mapping[str, State], fresh: Collection[str]) -> Manifest:
        """A file is hashed only if it was not written while its wheel was unpacked. Two wheels may claim one path."""
        manifest, sound = cls(folder, {}), set()
        for package, unpacked, name, listed, size in _claims(folder / "env", present):
            state = present.get(name)
            if name in sound:
                continue
            if state and (name in fresh or unpacked - _UNPACKING <= state.time <= unpacked):
                sound.update([name] if state.size == size else [])
                listed = listed if state.size == size else hash_file(manifest.path(name))
            elif state and state.size == size and hash_file(manifest.path(name)) == listed:
                sound.add(name)
            elif name in manifest.rows:
                continue
            else:
                usual = 0o755 if name.startswith("bin/") else 0o644
                state = State(state.mode if state and not state.link else usual, size, 0, "")
            manifest.rows[name] = Row(state, listed, package)
        return manifest

    def accept(self, present: Mapping[str, State], names: Iterable[str]) -> None:
        """Take these files, or their absence, as right."""
        for name in names:
            old = self.rows.pop(name, None)
            if name in present:
                content = hash_file(self.path(name))
                self.rows[name] = Row(present[name], content, old.package if old and old.hash == content else "")

    def differing(self, present: Mapping[str, State]) -> list[str]:
        changed = (name for name, row in self.rows.items() if present.get(name) != row.state)
        return sorted({*changed, *(present.keys() - self.rows)})

    def edits(self, present: Mapping[str, State]) -> dict[str, Edit]:
        """A file that was only touched is none."""
        found = {}
        for name in self.differing(present):
            row, state, path = self.rows.get(name), present.get(name), self.path(name)
            if state is None:
                emptied = next(parent for parent in path.parents if parent.exists())
                found[name] = Edit(str(path), "was removed", emptied.stat().st_mtime)
            elif row is None:
                found[name] = Edit(str(path), "was added", state.time / SECOND)
            elif state._replace(time=row.state.time) != row.state or hash_file(path) != row.hash:
                found[name] = Edit(str(path), "was edited", state.time / SECOND)
        return found

    def original(self, name: str) -> bytes | None:
        row = self.rows[name]
        with suppress(OSError), open(self.folder / ORIGINALS / row.pack, "rb") as stream:
            stream.seek(row.offset)
            content = stream.read(row.state.size)
            return content if hash_of([content]) == row.hash else None
        return None

    def write(self, lines: list[bytes]) -> None:
        """Store it, with copies of the files that are sound. `lines` is the environment's listing."""
        present = states(lines)
        edited, packages = self.edits(present), defaultdict(list)
        for name, row in sorted(self.rows.items()):
            if name not in edited:
                self.rows[name] = row._replace(state=present[name])
                if not row.pack and _is_kept(name, row):
                    packages["" if name.startswith("bin/") else row.package].append(name)
        for names in packages.values():
            self._pack(names)
        write_atomic(self.folder / FILES, json.dumps({"format": 1, "files": self.rows}, separators=(",", ":")))
        integrity.note(self.folder, listing=None if edited else integrity.fingerprint(lines))

    def _pack(self, names: list[str]) -> None:
        pack = make_folder(self.folder / ORIGINALS) / digest([[name, self.rows[name].hash] for name in names], 32)
        for shared in self.folder.parent.glob(f"*/{ORIGINALS}/{pack.name}"):
            with suppress(OSError):
                os.link(shared, pack)
                break
        if not pack.exists():
            write_atomic(pack, b"".join(map(self._content, names)))
        offset = 0
        for name in names:
            self.rows[name] = self.rows[name]._replace(pack=pack.name, offset=offset)
            offset += self.rows[name].state.size

    def _content(self, name: str) -> bytes:
        with open(f"{self.folder}/env/{name}", "rb", buffering=0) as stream:
            return stream.readall()


def _is_kept(name: str, row: Row) -> bool:
    """What a person is likely to edit, and what no index has. Libraries and other packages' headers are too large."""
    likely = name.endswith((".py", ".pth")) or "/site-packages/sglang/" in name or ".dist-info/" in name
    return bool(row.hash) and row.state.size <= _LARGEST_KEPT and (likely or not row.package or name[:4] == "bin/")


def _claims(env: Path, present: Mapping[str, State]) -> Iterator[tuple[str, int, str, str, int]]:
    """From each wheel's RECORD: its package, when its unpacking ended, and a file's path, hash and size."""
    for record in sorted(env.glob("lib/python*/site-packages/*.dist-info/RECORD")):
        info = record.parent.relative_to(env)
        ends = [present[name].time for name in (f"{info}/METADATA", f"{info}/WHEEL") if name in present]
        package, site = info.name.removesuffix(".dist-info"), str(info.parent)
        for row in csv.reader(record.read_text(encoding="utf-8", errors="surrogateescape").splitlines()):
            if len(row) == 3 and row[1].startswith("sha256=") and row[2].isdigit() and "__pycache__" not in row[0]:
                name = os.path.normpath(f"{site}/{row[0]}")
                if not name.startswith("../"):
                    yield package, min(ends, default=0), name, row[1][7:].rstrip("="), int(row[2])
