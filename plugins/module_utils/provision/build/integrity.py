"""Whether a build is still what was made. Every run asks, so the usual answer opens no file."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from ...base.errors import HearthError
from ...base.files import flush, make_folder, read_if_sound, read_record, write_record
from ...base.layout import Layout
from ...model.build import Build, Edit, Integrity
from . import store
from .contents import Contents, states

SUMMARY = "integrity.json"
_SITE = "lib/python*/site-packages"
_PRINT = ["-name", "__pycache__", "-prune", "-o", "!", "-type", "d", "-printf", r"%m %s %T@ %p//%l\0"]
_FINDERS = 8


def listing(folder: Path) -> list[bytes]:
    """Each file's mode, size, time, path and link. SGLang has 78,000, so several `find`s share the packages."""
    env, count = folder / "env", min(_FINDERS, len(os.sched_getaffinity(0)))
    if not env.is_dir():
        return []
    packages = [f"./{path.relative_to(env)}" for path in env.glob(f"{_SITE}/*")]
    shares = [[".", "-path", f"./{_SITE}/*", "-prune", "-o"], *(packages[n::count] for n in range(count))]
    outputs: list[bytes] = []
    failures: list[str] = []

    def find(share: list[str]) -> None:
        try:
            done = subprocess.run(["find", *share, *_PRINT], cwd=env, capture_output=True, timeout=600, check=False)
            outputs.append(done.stdout)
            failures.extend([done.stderr.decode(errors="replace").strip()] if done.returncode else [])
        except (OSError, subprocess.TimeoutExpired) as error:
            failures.append(str(error))

    finders = [threading.Thread(target=find, args=(share,)) for share in shares if share]
    for finder in finders:
        finder.start()
    for finder in finders:
        finder.join()
    if failures:
        raise HearthError(f"Cannot list the files of {env}: {failures[0]}. Check that disk, and run again.")
    return sorted(b"".join(outputs).split(b"\0")[:-1])


def fingerprint(lines: Sequence[bytes]) -> str:
    return hashlib.sha256(b"\0".join(lines)).hexdigest()


def summary(folder: Path) -> dict[str, Any]:
    """A damaged one costs only a slower look."""
    with suppress(HearthError):
        return read_record(folder / SUMMARY) or {}
    return {}


def note(folder: Path, **values: Any) -> None:
    write_record(folder / SUMMARY, {**summary(folder), **values})


def inspect(build: Build) -> Integrity:
    folder = Path(build["path"])
    known = summary(folder)
    repaired = known.get("repaired", [])
    if build["kind"] == "image":
        return Integrity(_overlay_edits(build), repaired)
    lines = listing(folder)
    if known.get("listing") == fingerprint(lines):
        return Integrity((), repaired)
    return Integrity(_compare(build, lines)[1], repaired, recorded=False)


def edits_in(folder: Path) -> Sequence[Edit]:
    """Also of a build that was moved here, or has lost its record."""
    if build := read_if_sound(folder / store.RECORD):
        return inspect(cast(Build, {**build, "path": str(folder)})).edits
    contents = Contents.read(folder)
    return list(contents.edits(states(listing(folder))).values()) if contents else ()


def record_if_sound(build: Build) -> Sequence[Edit]:
    """Return a build's edits. If it has none, note its files as they are, so that the next look is quick."""
    folder = Path(build["path"])
    if build["kind"] == "image":
        return _overlay_edits(build)
    lines = listing(folder)
    if summary(folder).get("listing") == fingerprint(lines):
        return ()
    contents, edits = _compare(build, lines)
    if not edits:
        contents.write(states(lines))
        note(folder, listing=fingerprint(lines))
    return edits


def record_new(contents: Contents) -> None:
    """Take a new build as it now is."""
    lines = listing(contents.folder)
    if summary(contents.folder).get("listing") != fingerprint(lines):
        present = states(lines)
        contents.accept(present, contents.differing(present))
        contents.write(present)
        note(contents.folder, listing=fingerprint(lines))


def _compare(build: Build, lines: Sequence[bytes]) -> tuple[Contents, list[Edit]]:
    folder, present = Path(build["path"]), states(lines)
    contents, gone = Contents.read(folder), []
    if contents is None:
        contents, gone = Contents.of_finished(build, present), _packages_gone(build)
    return contents, [*contents.edits(present).values(), *gone]


def _packages_gone(build: Build) -> list[Edit]:
    """One that was uninstalled took along the list of its files."""
    from .resolve import name_of  # late, as all of uv is: a run with nothing to do needs none of it

    env = Path(build["path"], "env")
    site = next(env.glob(_SITE), env.parent)
    here = {name_of(path.name.partition("-")[0].removesuffix(".egg")) for path in site.glob("*-info")}
    gone = sorted({name_of(pin) for pin in build["packages"]} - here)
    return [Edit(str(site / name), "was removed", site.stat().st_mtime) for name in gone]


def _overlay_edits(build: Build) -> list[Edit]:
    """An image cannot be edited, but the patched files that are mounted over it can."""
    folder, edits = Path(build["path"]), []
    for name, mark in build["seal"].items():
        path = folder / name
        if not path.is_file():
            edits.append(Edit(str(path), "was removed", time.time()))
        elif store.fingerprint(path) != mark:
            edits.append(Edit(str(path), "was edited", path.stat().st_mtime))
    for path in folder.glob("overlay/**/*"):
        if path.is_file() and str(path.relative_to(folder)) not in build["seal"]:
            edits.append(Edit(str(path), "was added", path.stat().st_mtime))
    return edits


def keep(layout: Layout, folder: Path, edits: Iterable[Edit]) -> Path | None:
    """Copy a build's edited files, ahead of deleting them. Returns where to, if there are any."""
    files = {Path(edit.path): edit.time for edit in edits if os.path.isfile(edit.path) or os.path.islink(edit.path)}
    if not files:
        return None
    kept = layout.edited / f"{folder.name.strip('.')}.{max(files.values()):.0f}"
    make_folder(kept).chmod(0o700)
    for path in files:
        copy = kept / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copyfile(path, copy, follow_symlinks=False)
    flush(kept)
    return kept
