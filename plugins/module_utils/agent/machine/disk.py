"""The real machine's files."""

from __future__ import annotations

import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from ...base import files, ownership
from . import caches as engine_caches
from . import links

write, read_record, write_record = files.write_atomic, files.read_record, files.write_record
real_path, reached, sync = Path.resolve, links.reached, os.sync
remove_if_empty = ownership.remove_if_empty
caches, remove_cache = engine_caches.caches, engine_caches.remove_cache


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def modified(path: Path) -> float | None:
    return path.stat().st_mtime if path.exists() else None


def folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("*") if path.is_dir())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def lock(path: Path) -> AbstractContextManager[None]:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # whoever can open it can hold it
    return files.locked(path, wait=False)
