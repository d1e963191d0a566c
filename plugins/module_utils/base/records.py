"""Records that survive damage. What a host cannot do without is stored twice; the rest it learns again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from .disk import Disk
from .errors import Damaged

Data = TypeVar("Data")


def read_dispensable(disk: Disk, path: Path) -> dict[str, Any] | None:
    """A damaged one reads as missing."""
    try:
        return disk.read_record(path)
    except Damaged:
        return None


def is_damaged(disk: Disk, path: Path) -> bool:
    try:
        disk.read_record(path)
    except Damaged:
        return True
    return False


class Twice(Generic[Data]):
    """A private record, and a copy that is read only when the record is damaged or gone."""

    def __init__(self, disk: Disk, path: Path, copy: Path, parse: Callable[[dict[str, Any]], Data]) -> None:
        self.disk, self.path, self.copy, self.parse = disk, path, copy, parse

    def _read(self, path: Path) -> Data | None:
        record = self.disk.read_record(path)
        try:
            return None if record is None else self.parse(record)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise Damaged(f"{path} is damaged ({error!r}). Restore it from a backup.") from error

    def _sound(self, path: Path) -> Data | None:
        try:
            return self._read(path)
        except Damaged:
            return None

    def read(self) -> Data | None:
        """Raises Damaged if the record is, and the copy is no help."""
        return self._sound(self.path) or self._sound(self.copy) or self._read(self.path)

    def write(self, record: Mapping[str, Any]) -> None:
        self.disk.write_record(self.path, record, mode=0o600)
        self._write_copy()

    def _write_copy(self) -> None:
        content = self.disk.read(self.path)
        if content and content != self.disk.read(self.copy):
            try:
                self.disk.write(self.copy, content, 0o600)
            except OSError:  # no copy is better than an old one
                with suppress(OSError):
                    self.disk.remove(self.copy)

    def damage(self) -> str | None:
        """What is wrong with the record, as a clause."""
        if self._sound(self.path):
            return None
        there = self.disk.modified(self.path) is not None
        if self._sound(self.copy):
            return f"{self.path} is {'damaged' if there else 'missing'}, so its copy is in use"
        return f"{self.path} is damaged, and has no copy" if there else None

    def keep_copy(self) -> None:
        """For a record whose writer was interrupted, or found the disk full."""
        if self._sound(self.path):
            self._write_copy()

    def mend(self) -> None:
        """Put the copy in a damaged record's place. One that has no copy is removed."""
        if self.damage():
            content = self._sound(self.copy) and self.disk.read(self.copy)
            if content:
                self.disk.write(self.path, content, 0o600)
            else:
                self.disk.remove(self.path)
