"""Undoing edits in a build. A file is replaced and never written to, since a running engine may have it mapped."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import flush, locked, make_folder, read_if_sound, write_atomic
from ...base.layout import Layout
from ...model.build import Edit, Integrity
from . import integrity, store
from .disk import remove_tree
from .manifest import Manifest, hash_file, states
from .uv import cache_folder, complaint, run_uv

_REMEMBERED = 20  # repairs


@dataclass
class Mender:
    """Without `settings` it stays offline."""

    layout: Layout
    settings: Mapping[str, Any] | None = None
    lines: list[str] = field(default_factory=list)  # for the operator
    changed: bool = False
    refusals: list[str] = field(default_factory=list)  # of the index

    def tend(self, build: store.Record) -> Integrity:
        """Repair a finished build, and with `settings` bring its manifest up to date. Returns what is still edited."""
        folder = Path(build["path"])
        with locked(folder / store.RECORD):
            lines = integrity.listing(folder)
            if integrity.summary(folder).get("listing") == integrity.fingerprint(lines):
                return Integrity()
            present = states(lines)
            stored = Manifest.read(folder)
            manifest = stored or Manifest.of_finished(folder, present)
            edits = manifest.edits(present)
            left = self._repair(manifest, edits) if edits else {}
            # Without a manifest, only the seal shows that a whole package is gone.
            if self.settings is not None and (stored or store.is_sealed(build)):
                manifest.write(integrity.listing(folder))
        return Integrity(list(left.values()))

    def _repair(self, manifest: Manifest, edits: dict[str, Edit]) -> dict[str, Edit]:
        folder, times = manifest.folder, [edit.time for edit in edits.values()]
        kept = _keep(self.layout, folder, folder / "env", edits)
        earlier = integrity.summary(folder).get("repaired", [])[-_REMEMBERED:]
        integrity.note(folder, repaired=[*earlier, [min(times), time.time()]])  # first, in case we are killed
        left = {name: edits[name] for name in self.restore(manifest, edits)}
        integrity.note(folder, repaired=[*earlier, [min(times), time.time()]])
        if undone := [edit for name, edit in edits.items() if name not in left]:
            where = f" The edits are kept under {kept}." if kept else ""
            self.lines.append(f"Repaired build {folder.name}, in which {Integrity(undone).describe()}.{where}")
            self.changed = True
        return left

    def restore(self, manifest: Manifest, names: Collection[str]) -> list[str]:
        """Make these files what the manifest says. Returns those of which no sound copy was found."""
        for name in set(names) - manifest.rows.keys():
            _remove(manifest.path(name), manifest.path(""))
        left = [name for name in names if name in manifest.rows and not self._from_here(manifest, name)]
        for package in {manifest.rows[name].package for name in left} - {""} if self.settings is not None else ():
            wanted = [name for name in left if manifest.rows[name].package == package]
            left = sorted(set(left) - self._from_index(manifest, package, wanted))
        return left

    def _from_here(self, manifest: Manifest, name: str) -> bool:
        row, path = manifest.rows[name], manifest.path(name)
        if row.state.link:
            path.unlink(missing_ok=True)
            (make_folder(path.parent) / path.name).symlink_to(row.state.link)
            os.utime(path, ns=(row.state.time, row.state.time), follow_symlinks=False)
            return True
        content = manifest.original(name)
        if content is None and row.hash:
            others = (build / "env" / name for build in self.layout.builds.iterdir())
            content = next((other.read_bytes() for other in others if hash_file(other) == row.hash), None)
        if content is not None:
            self._put(manifest, name, content)
        return content is not None

    def _from_index(self, manifest: Manifest, package: str, names: Collection[str]) -> set[str]:
        """Through a cache of its own, since uv's has the edit too."""
        done = set()
        with tempfile.TemporaryDirectory(dir=self.layout.builds, prefix=".repair-") as scratch:
            words: list[str | Path] = ["pip", "install", "--no-deps", "--python", manifest.path("bin/python")]
            words += ["--cache-dir", f"{scratch}/cache", "--target", f"{scratch}/files"]
            result = run_uv(self.layout, self.settings or {}, [*words, "==".join(package.rsplit("-", 1))], check=False)
            self.refusals += [complaint(result)] if result.returncode else []
            wanted = {Path(name).name for name in names}
            copies = {hash_file(path): path for path in Path(scratch, "files").rglob("*") if path.name in wanted}
            for name in names:
                if manifest.rows[name].hash in copies:
                    self._put(manifest, name, copies[manifest.rows[name].hash].read_bytes())
                    done.add(name)
        return done

    def _put(self, manifest: Manifest, name: str, content: bytes) -> None:
        """With its old time, for which its bytecode is still valid. uv's cache gets it too, if it had the edit."""
        state, path = manifest.rows[name].state, manifest.path(name)
        cached = []
        if path.is_file() and path.stat().st_nlink > 1:
            archives = cache_folder(self.layout, self.settings or {}).glob("archive-v*/*")
            twins = (archive / name.partition("/site-packages/")[2] for archive in archives)
            cached = [twin for twin in twins if twin.is_file() and twin.samefile(path)]
        make_folder(path.parent)
        write_atomic(path, content, state.mode)
        if state.time:
            os.utime(path, ns=(state.time, state.time))
        for twin in cached:
            with suppress(OSError):  # each new build checks what it takes from there
                os.link(path, f"{twin}.sound")
                os.replace(f"{twin}.sound", twin)

    def check_installed(self, folder: Path, began: int) -> Manifest:
        """Keep an edit that reached uv's cache out of a new build."""
        present = states(integrity.listing(folder))
        manifest = Manifest.of_installed(folder, present, began)
        if left := self.restore(manifest, manifest.edits(present)):
            packages = sorted({manifest.rows[name].package.rpartition("-")[0] for name in left})
            run_uv(self.layout, self.settings or {}, ["cache", "clean", *packages])
            raise HearthError(
                f"{left[0]} was edited in uv's cache, and no sound copy could be had. {' '.join(self.refusals[-1:])}\n"
                f"Check that the index or sglang_build_find_links has {', '.join(packages)}, and run again."
            )
        return manifest


def _keep(layout: Layout, build: Path, top: Path, edits: Mapping[str, Edit]) -> Path | None:
    """Copy the edited files, which are named by their paths under `top`. Returns where to, if there are any."""
    names = [name for name in edits if (top / name).is_file() or (top / name).is_symlink()]
    if not names:
        return None
    kept = layout.edited / f"{build.name}.{max(edit.time for edit in edits.values()):.0f}"
    make_folder(kept).chmod(0o700)
    for name in names:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (kept / name).unlink(missing_ok=True)
        shutil.copyfile(top / name, kept / name, follow_symlinks=False)
    flush(kept)
    return kept


def keep_edits(layout: Layout, folder: Path) -> None:
    """Ahead of deleting a build, or making it anew."""
    record, manifest = read_if_sound(folder / store.RECORD), Manifest.read(folder)
    if record and record["kind"] == "image":
        _keep(layout, folder, folder, _overlay_edits(folder, record["seal"]))
    elif record or manifest:
        present = states(integrity.listing(folder))
        _keep(layout, folder, folder / "env", (manifest or Manifest.of_finished(folder, present)).edits(present))


def _overlay_edits(folder: Path, sealed: Mapping[str, str | None]) -> dict[str, Edit]:
    """An image's build holds only its patched files."""
    edits = {}
    for name, mark in store.seal(folder, filter(Path.is_file, folder.glob("overlay/**/*"))).items():
        if sealed.get(name) != mark:
            edits[name] = Edit(str(folder / name), "was edited", (folder / name).stat().st_mtime)
    return edits


def _remove(path: Path, top: Path) -> None:
    """With the folders that it leaves empty, which Python would take for packages."""
    path.unlink(missing_ok=True)
    for parent in path.parents:
        if parent == top or set(os.listdir(parent)) - {"__pycache__"}:
            return
        remove_tree(parent)


def is_mendable(folder: Path) -> bool:
    """Whether its own copies can undo every edit."""
    manifest = Manifest.read(folder)
    if manifest is None:
        return False
    names = manifest.edits(states(integrity.listing(folder))).keys() & manifest.rows.keys()
    return all(manifest.rows[name].state.link or manifest.original(name) is not None for name in names)


def record(manifest: Manifest) -> None:
    """Take a new build as it now is."""
    lines = integrity.listing(manifest.folder)
    if integrity.summary(manifest.folder).get("listing") != integrity.fingerprint(lines):
        present = states(lines)
        manifest.accept(present, manifest.differing(present))
        manifest.write(lines)
