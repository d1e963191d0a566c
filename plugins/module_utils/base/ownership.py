"""Telling our files from the user's, in folders that may hold both.

A file is ours if it is where we would write it, under the name that we would give it. A `Rule` says which those are.
We delete file by file, and a folder only once that has emptied it.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DIGEST = "[0-9a-f]{12}"  # names a build, a cache, a pin, or a version of the guard's code

# It is given a path below the folder in question. A folder's ends with a slash, and is entered only if it passes.
Rule = Callable[[str, os.stat_result], bool]


class _Entry(NamedTuple):
    path: str
    is_ours: bool
    parent: int  # an open folder


def named(*patterns: str) -> Rule:
    """The rule that accepts the paths which match one of these regular expressions."""
    pattern = "|".join(patterns)
    return lambda path, _found: re.fullmatch(pattern, path, re.DOTALL) is not None


def strangers(folder: Path, rule: Rule) -> list[Path]:
    """What a folder holds that is not ours."""
    return sorted(folder / entry.path for entry in _walk(folder, rule) if not entry.is_ours)


def is_removable(folder: Path, rule: Rule) -> bool:
    """Whether `sweep` would delete a file, or the folder itself."""
    is_shared = False
    for entry in _walk(folder, rule):
        if entry.is_ours and not entry.path.endswith("/"):
            return True
        is_shared = is_shared or not entry.is_ours
    return not is_shared and folder.is_dir() and not folder.is_symlink() and not os.path.ismount(folder)


def sweep(folder: Path, rule: Rule) -> None:
    """Delete our files in a folder, and our folders if they are then empty."""
    for entry in _walk(folder, rule):
        if not entry.is_ours:
            continue
        name = Path(entry.path).name
        if entry.path.endswith("/"):
            with suppress(OSError):
                os.rmdir(name, dir_fd=entry.parent)
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=entry.parent)
    remove_if_empty(folder)


def remove_if_empty(folder: Path) -> None:
    """A link or a mount stays."""
    with suppress(OSError):
        folder.rmdir()


def _walk(folder: Path, rule: Rule) -> Iterator[_Entry]:
    """The folder itself may be a link or a mount. None below it is followed."""
    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return
    yield from _entries(handle, "", rule)


def _entries(handle: int, prefix: str, rule: Rule) -> Iterator[_Entry]:
    """Each folder comes after its content. Open folders keep an engine from sending root elsewhere with a link."""
    try:
        device = os.fstat(handle).st_dev
        for name in os.listdir(handle):
            try:
                found = os.stat(name, dir_fd=handle, follow_symlinks=False)
            except FileNotFoundError:
                continue
            if not stat.S_ISDIR(found.st_mode):
                yield _Entry(prefix + name, rule(prefix + name, found), handle)
                continue
            path = f"{prefix}{name}/"
            is_ours = found.st_dev == device and rule(path, found)
            if is_ours:
                yield from _entries(os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=handle), path, rule)
            yield _Entry(path, is_ours, handle)
    finally:
        os.close(handle)
