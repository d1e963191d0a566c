"""File changes that can be taken back."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Optional

from ..files import write_atomic

Files = Mapping[Path, Optional[bytes]]  # None: the file must not exist


def content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def text(path: Path) -> str:
    return (content(path) or b"").decode(errors="replace")


def differing(files: Files) -> dict[Path, bytes | None]:
    return {path: wanted for path, wanted in files.items() if content(path) != wanted}


class Edits:
    def __init__(self) -> None:
        self.before: dict[Path, bytes | None] = {}

    def write(self, files: Files) -> None:
        for path, wanted in differing(files).items():
            self.before.setdefault(path, content(path))
            _put(path, wanted)

    def undo(self) -> None:
        for path, former in self.before.items():
            _put(path, former)


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
    else:
        write_atomic(path, data)
