"""The store on disk. Mirrors publish this layout, so it is a public format.

STORE/org--name/pins.json         branch or tag -> commit
STORE/org--name/COMMIT/           the repository's files and nothing else
STORE/org--name/COMMIT.json       the manifest; written last, so it marks a finished download
STORE/org--name/COMMIT.partial/   files on their way
STORE/org--name/COMMIT.keep       empty; it was fetched for its own sake, so prune spares it
STORE/org--name/COMMIT.edited/    what a person had written in the files that a repair replaced
"""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...base import ownership
from ...base.errors import HearthError
from ...base.files import digest, locked, make_folder, read_record, sync_folder, write_record
from ...sglang.model_files import File, by_path, from_manifest, weights
from . import access
from .options import COMMIT

FORMAT = 1
PINS = "pins.json"
_PARTS = ownership.named(r"[0-9a-f]{32}\.(part|link)")


def folder_name(repo: str) -> str:
    return repo.replace("/", "--")  # the hub allows no "--" in a name


def size_of(path: Path) -> int | None:
    """The size of a regular file; None for anything else."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_size if stat.S_ISREG(found.st_mode) else None


def read_pins(store: Path, repo: str) -> dict[str, str]:
    path = store / folder_name(repo) / PINS
    pins = (read_record(path, FORMAT) or {}).get("pins", {})
    if not isinstance(pins, dict) or not all(COMMIT.fullmatch(str(commit)) for commit in pins.values()):
        raise HearthError(f"{path} is damaged. Restore it, or remove it to resolve each branch afresh.")
    return pins


def write_pin(store: Path, repo: str, revision: str, commit: str, move: bool) -> str:
    """Pin a branch, and return its pin: without `move`, one that another run just stored stands."""
    folder = store / folder_name(repo)
    make_folder(folder)
    with locked(folder / "pins.lock"):
        pins = read_pins(store, repo)
        if move or revision not in pins:
            pins[revision] = commit
            write_record(folder / PINS, {"pins": pins}, FORMAT)
        return pins[revision]


def pin_files(store: Path) -> list[Path]:
    """The pins and the locks, which outlast their checkpoints."""
    found = []
    for path in sorted(store.glob("*/*.lock")):
        if size_of(path) == 0 and path.stem == "pins":
            found += [path.with_name(PINS), path]
        elif size_of(path) == 0 and COMMIT.fullmatch(path.stem):
            found.append(path)
    return found


@dataclass(frozen=True)
class Manifest:
    files: list[File]
    verified: Mapping[str, int | None]  # each file's modification time when it was last hashed; None if that failed
    private: bool  # not for every account, here or on a host that has this one as its mirror


@dataclass(frozen=True)
class Entry:
    """The place of one repository at one commit."""

    store: Path
    repo: str
    commit: str

    @property
    def identity(self) -> str:
        return f"{self.repo}@{self.commit}"

    @property
    def path(self) -> Path:
        return self.store / folder_name(self.repo) / self.commit

    @property
    def manifest_path(self) -> Path:
        return self.path.with_suffix(".json")

    @property
    def partial(self) -> Path:
        return self.path.with_suffix(".partial")

    @property
    def keep(self) -> Path:
        return self.path.with_suffix(".keep")

    @property
    def lock(self) -> Path:
        return self.path.with_suffix(".lock")

    def part(self, file: File) -> Path:
        return self.partial / f"{digest([file.path, file.hash], 32)}.part"

    def manifest(self) -> Manifest | None:
        """None if there is none or it is damaged: the source can give another. A newer format is an error."""
        try:
            record = json.loads(self.manifest_path.read_bytes())
            if record["format"] > FORMAT:
                read_record(self.manifest_path, FORMAT)
            files = list(by_path(from_manifest(record), str(self.manifest_path)).values())
            verified = {row["path"]: row["mtime_ns"] for row in record["files"]}
            return Manifest(files, verified, bool(record.get("private"))) if files else None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def doubts(self, manifest: Manifest) -> dict[File, str]:
        """The files that are not as we left them, judged without opening any."""
        found = {}
        for file in manifest.files:
            path = self.path / file.path
            size = size_of(path)
            if size is None:
                found[file] = "is missing"
            elif size != file.size:
                found[file] = f"has {size} bytes instead of {file.size}"
            elif manifest.verified[file.path] is None:
                found[file] = "failed its last verification"
            elif path.stat().st_mtime_ns != manifest.verified[file.path]:
                found[file] = "was modified after it was verified"
        return found

    def written_to(self, files: Iterable[File]) -> list[File]:
        """Those of these files in whose place a person may have put something."""
        manifest = self.manifest()
        verified = manifest.verified if manifest else {}
        present = [file for file in files if os.path.lexists(self.path / file.path)]
        return [file for file in present if (self.path / file.path).lstat().st_mtime_ns != verified.get(file.path)]

    def keep_edits(self, files: Iterable[File]) -> list[Path]:
        """Ahead of their repair, which replaces a file and never writes to it. Returns where they are kept."""
        copies = []
        for file in self.written_to(files):
            path, folder = self.path / file.path, self.path.with_suffix(".edited")
            folder.mkdir(0o700, exist_ok=True)
            kept = folder / f"{file.path}.{path.lstat().st_mtime_ns}"
            make_folder(kept.parent)
            if not os.path.lexists(kept):
                try:
                    os.link(path, kept, follow_symlinks=False)
                except OSError:  # a file system without links
                    shutil.move(path, kept)
                sync_folder(kept.parent)
            copies.append(kept)
        return copies

    def is_private(self) -> bool:
        """Until there is a manifest, the closed folder says so."""
        manifest = self.manifest()
        return manifest.private if manifest else access.shuts_out_others(self.path)

    def _folders(self) -> list[Path]:
        return [folder for folder in (self.path, self.partial) if folder.is_dir() and not folder.is_symlink()]

    def needs_closing(self, private: bool) -> bool:
        """`private` is whether it has to be so, whatever it was until now."""
        if self.is_private():
            return not all(map(access.is_closed, self._folders()))
        return private and bool(self._folders())

    def close(self) -> None:
        """Make it private, for good. An engine that reads it does not notice."""
        make_folder(self.path)
        for folder in self._folders():
            access.close(folder)
        manifest = self.manifest()
        if manifest and not manifest.private:
            self._write(replace(manifest, private=True))

    def intruder(self, files: Iterable[File]) -> str | None:
        """Say so if somebody added weights, which the engine could load in place of the verified ones."""
        known = {file.path for file in files}
        names = set(os.listdir(self.path)) if self.path.is_dir() else set()
        added = [name for name in weights(names | known, self.repo) if name not in known]
        return f"{self.path / added[0]} is not part of {self.identity}. Move it away." if added else None

    def twins(self) -> dict[str, Path]:
        """Large files that other commits of this repository hold, by hash."""
        found = {}
        for other in entries(self.store, folder_name(self.repo)):
            manifest = other.manifest() if other != self else None
            if manifest:
                doubts = other.doubts(manifest)
                large = (file for file in manifest.files if file.algorithm == "sha256" and file not in doubts)
                found.update({file.hash: other.path / file.path for file in large})
        return found

    def publish(self, files: list[File], fetched: Iterable[File]) -> None:
        """Move verified parts into place, then write the manifest."""
        folders = {self.path}
        for file in fetched:
            target = self.path / file.path
            make_folder(target.parent)
            os.replace(self.part(file), target)
            folders.add(target.parent)
        for folder in folders:
            sync_folder(folder)
        verified = {file.path: (self.path / file.path).stat().st_mtime_ns for file in files}
        self._write(Manifest(files, verified, self.is_private()))
        ownership.sweep(self.partial, _PARTS)

    def distrust(self, manifest: Manifest, files: Iterable[File]) -> None:
        """Record damage that stat cannot see, so that it is still known if the repair fails."""
        self._write(replace(manifest, verified={**manifest.verified, **{file.path: None for file in files}}))

    def _write(self, manifest: Manifest) -> None:
        rows = [{**file._asdict(), "mtime_ns": manifest.verified[file.path]} for file in manifest.files]
        record = {"repo": self.repo, "commit": self.commit, "files": rows, "private": manifest.private}
        write_record(self.manifest_path, record, FORMAT)

    def bytes_on_disk(self) -> int:
        return sum(size_of(path) or 0 for top in (self.path, self.partial) for path in top.rglob("*"))

    def delete(self, edited: Collection[File]) -> None:
        """Remove the files that the manifest lists, but for the edited. An interrupted removal can be repeated."""
        manifest = self.manifest()
        listed = manifest.files if manifest else []
        ours = {file.path for file in listed if file not in edited}
        ours |= {f"{parent}/" for file in listed for parent in Path(file.path).parents}
        ownership.sweep(self.path, lambda path, _found: path in ours)
        ownership.sweep(self.partial, _PARTS)
        if manifest:
            self.manifest_path.unlink()
        self.keep.unlink(missing_ok=True)

    def is_ours(self) -> bool:
        if ownership.is_removable(self.partial, _PARTS):
            return True
        return self.manifest() is not None


def entries(store: Path, folder: str = "*") -> Iterator[Entry]:
    """Whatever we downloaded or began to."""
    marks = (mark for suffix in ("json", "partial") for mark in store.glob(f"{folder}/*.{suffix}"))
    for name, commit in sorted({(mark.parent.name, mark.stem) for mark in marks if COMMIT.fullmatch(mark.stem)}):
        entry = Entry(store, name.replace("--", "/"), commit)
        with suppress(HearthError):  # a manifest that this version cannot read
            if entry.is_ours():
                yield entry
