"""Folders that root makes and the service account reads."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

UMASK = 0o022


def remove_tree(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def is_public(path: Path) -> bool:
    """Whether any account can reach and run the file, under this name and under its real one."""
    real = path.resolve()
    return all(step.stat().st_mode & stat.S_IXOTH for step in (real, *real.parents, *path.parents))


def bytes_used(*roots: Path) -> int:
    """Disk space under some folders, counting a hard-linked file once."""
    return sum({(entry.st_dev, entry.st_ino): entry.st_blocks * 512 for entry in entries(*roots)}.values())


def entries(*roots: Path) -> Iterator[os.stat_result]:
    for root in roots:
        for folder, folders, files in os.walk(root):
            for name in (*folders, *files):
                with suppress(FileNotFoundError):
                    yield os.lstat(os.path.join(folder, name))
