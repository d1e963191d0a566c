"""What each file of a build's environment must be, which BUILD/files.json records.

Installed files are hard links that uv's cache and other builds share, so an edit in one place shows in them all.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...base.errors import HearthError
from ...base.files import read_record, write_atomic
from ...model.build import Build, Edit
from . import store

FILES = "files.json"
SECOND = 10**9


class State(NamedTuple):
    mode: int
    size: int
    time: int  # of the last write, in nanoseconds
    link: str


class Row(NamedTuple):
    state: State
    hash: str  # as a wheel's RECORD spells SHA-256; empty for a link
    package: str  # the stem of its dist-info folder, as torch-2.9.1; empty for what was made here


Present = Mapping[str, State]  # by path under env/
_WRONG = State(0, -1, 0, "")  # which no file has


def states(lines: Iterable[bytes]) -> dict[str, State]:
    """Read what `integrity.listing` returned."""
    found = {}
    for line in lines:
        mode, size, written, names = os.fsdecode(line).split(" ", 3)
        seconds, _dot, fraction = written.partition(".")
        path, _slashes, link = names[2:].partition("//")
        found[path] = State(int(mode, 8), int(size), int(seconds) * SECOND + int(fraction[:9]), link)
    return found


def hash_file(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    hasher = hashlib.sha256()
    with open(path, "rb") as stream:
        while block := stream.read(2**20):
            hasher.update(block)
    return base64.urlsafe_b64encode(hasher.digest()).decode().rstrip("=")


@dataclass
class Contents:
    folder: Path
    rows: dict[str, Row]

    def path(self, name: str) -> Path:
        return self.folder / "env" / name

    @classmethod
    def read(cls, folder: Path) -> Contents | None:
        """None if there is no record, or it is damaged."""
        with suppress(HearthError, KeyError, TypeError, ValueError):
            rows = (read_record(folder / FILES) or {})["files"]
            return cls(folder, {name: Row(State(*row[0]), row[1], row[2]) for name, row in rows.items()})
        return None

    def write(self, present: Present) -> None:
        """Store it. Nothing may be edited, so a file whose state differs was only touched."""
        rows = {name: row._replace(state=present[name]) for name, row in self.rows.items()}
        write_atomic(self.folder / FILES, json.dumps({"format": 1, "files": rows}, separators=(",", ":")))

    @classmethod
    def of_installed(cls, folder: Path, present: Present, began: int) -> Contents:
        """For an environment that uv has filled since `began`. An older file came from its cache, and may be edited."""
        contents = cls._of_wheels(folder, present, fresh=range(began, time.time_ns()))
        contents.accept(present, present.keys() - contents.rows)
        return contents

    @classmethod
    def of_finished(cls, build: Build, present: Present) -> Contents:
        """For a build whose files.json is lost or was never made: its wheels and its own record still tell."""
        folder = Path(build["path"])
        contents = cls._of_wheels(folder, present, fresh=range(0))
        ended = min(path.stat().st_mtime_ns for path in (folder / store.RECORD, *folder.glob("help.txt")))
        contents.accept(present, [name for name in present.keys() - contents.rows if present[name].time <= ended])
        for sealed, mark in build["seal"].items():
            name = sealed.removeprefix("env/")
            if store.fingerprint(folder / sealed) == mark:
                contents.accept(present, [name])
            elif not (folder / sealed).is_dir():
                contents.rows[name] = Row(_WRONG, "", "")
        return contents

    @classmethod
    def _of_wheels(cls, folder: Path, present: Present, fresh: range) -> Contents:
        """By the wheels' own records. A file is not read if uv has just unpacked it, or another build knows it."""
        contents, known = cls(folder, {}), _known_to_builds(folder.parent)
        for name, claims in _claims(folder / "env").items():
            state, first = present.get(name, _WRONG), claims[0]
            if state.time in fresh:
                as_claimed = len(claims) == 1 and state.size == first.size
                row = Row(state, first.hash if as_claimed else hash_file(contents.path(name)), first.package)
            elif len(claims) == 1 and (name, state.time) in known:  # two wheels can be unpacked at one moment
                row = known[name, state.time]
            else:
                found = hash_file(contents.path(name))
                is_sound = found in [claim.hash for claim in claims] and state.mode & 0o004
                row = Row(state if is_sound else _WRONG, found, first.package)
            contents.rows[name] = row
        return contents

    def accept(self, present: Present, names: Iterable[str]) -> None:
        """Take these files, or their absence, as right."""
        for name in names:
            self.rows.pop(name, None)
            if name in present:
                self.rows[name] = Row(present[name], hash_file(self.path(name)), "")

    def differing(self, present: Present) -> list[str]:
        changed = (name for name, row in self.rows.items() if present.get(name) != row.state)
        return sorted({*changed, *(present.keys() - self.rows)})

    def edits(self, present: Present) -> dict[str, Edit]:
        """By name. A file that was only touched is not among them."""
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


def _known_to_builds(builds: Path) -> dict[tuple[str, int], Row]:
    """The wheels' files that builds have recorded, by path and time: another link to one must be the same."""
    known = {}
    for path in builds.glob(f"[!.]*/{FILES}"):
        if other := Contents.read(path.parent):
            known.update({(name, row.state.time): row for name, row in other.rows.items() if row.package})
    return known


class _Claim(NamedTuple):
    package: str
    hash: str
    size: int


def _claims(env: Path) -> dict[str, list[_Claim]]:
    """What the wheels' RECORD files say of each path. Two wheels may ship one path."""
    claims = defaultdict(list)
    for record in sorted(env.glob("lib/python*/site-packages/*.dist-info/RECORD")):
        info = record.parent.relative_to(env)
        package, site = info.name.removesuffix(".dist-info"), str(info.parent)
        for row in csv.reader(record.read_text(encoding="utf-8", errors="surrogateescape").splitlines()):
            if len(row) == 3 and row[1].startswith("sha256=") and row[2].isdigit() and "__pycache__" not in row[0]:
                name = os.path.normpath(f"{site}/{row[0]}")
                if not name.startswith("../"):
                    claims[name].append(_Claim(package, row[1][7:].rstrip("="), int(row[2])))
    return claims
