"""Which folders a set of paths leads to, through any links."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

_NOT_FILES = ("/proc", "/sys", "/dev")
_Identity = tuple[int, int]  # device and inode, which a bind mount keeps


def reached(starts: Iterable[Path], folders: Iterable[Path], roots: Collection[Path]) -> set[Path]:
    """Those of `folders` that are needed to open one of `starts`, or anything under it.

    A start that holds one of our `roots`, as HOME=/data may, is not searched: it would reach everything.
    """
    above = {parent for root in roots for parent in (root.resolve(), *root.resolve().parents)}
    folders = list(folders)
    needed: set[_Identity] = set()
    waiting, seen = list(starts), set()
    while waiting and folders:
        path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        with suppress(OSError, ValueError):  # it is not there, or is no path
            needed.update(map(_identity, _way_to(path)))
            real = Path(os.path.realpath(path))
            if real != path:
                waiting.append(real)
            elif real not in above and not any(map(real.is_relative_to, _NOT_FILES)):
                with os.scandir(real) as entries:
                    waiting += [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
    found = {folder for folder in folders if folder.exists() and _identity(folder) in needed}
    return found | (set(folders) & seen)  # a download that has only begun has no folder yet


def _way_to(path: Path) -> list[Path]:
    """Each folder that the kernel passes through, also for a link in the middle of a chain."""
    passed, here, ahead = [], Path("/"), list(path.parts)
    for _step in range(4096):  # links may form a loop
        if not ahead or not os.path.lexists(here / ahead[0]):
            break
        step = here / ahead.pop(0)
        if stat.S_ISLNK(step.lstat().st_mode):
            ahead = [*step.readlink().parts, *ahead]
        else:
            here = step
            passed.append(here)
    return passed


def _identity(path: Path) -> _Identity:
    found = path.stat()
    return found.st_dev, found.st_ino
