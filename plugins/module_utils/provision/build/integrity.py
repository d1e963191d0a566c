"""Whether a build's environment is still what was made. Every run asks, so the usual answer opens no file."""

from __future__ import annotations

import hashlib
import os
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import read_record, write_record
from ...model.build import Integrity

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


def inspect(folder: Path) -> Integrity:
    known, lines = summary(folder), listing(folder)
    repaired = known.get("repaired", [])
    if known.get("listing") == fingerprint(lines):
        return Integrity((), repaired)
    from .manifest import Manifest, states

    present = states(lines)
    manifest = Manifest.read(folder) or Manifest.of_finished(folder, present)
    return Integrity(list(manifest.edits(present).values()), repaired, recorded=False)
