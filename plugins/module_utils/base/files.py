"""Atomic writes, versioned records and file locks."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from .commands import run
from .errors import Damaged, HearthError

FORMAT = 2  # the newest. A kind of record whose shape has never changed still has format 1.
_Data = TypeVar("_Data")
_BAD_BLOCKS = (errno.EIO, errno.EBADMSG)


def digest(value: Any, length: int = 12) -> str:
    """Name a JSON value by its content. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:length]


def make_folder(path: Path) -> Path:
    """Create a folder and its missing parents, open to every reader whatever the umask is."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(0o755)
    return path


def write_atomic(path: Path, content: str | bytes, mode: int = 0o644, group: str | None = None) -> None:
    """Replace a file so that a reader, a crash or a full disk leaves the old content or the new, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(handle)
        if group:
            shutil.chown(temporary, group=group)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Have the names in a folder on the disk."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def flush(path: Path) -> None:
    """Have all of this path's file system on the disk. A power cut can leave any other file there, and empty."""
    run(["sync", "--file-system", path], timeout=3600)


def has_content(path: Path, content: str | bytes) -> bool:
    try:
        return path.read_bytes() == (content.encode() if isinstance(content, str) else content)
    except OSError:
        return False


def write_record(path: Path, record: Mapping[str, Any], version: int = 1, mode: int = 0o644) -> None:
    """Store a JSON object with its format, which is `version` unless it states one."""
    write_atomic(path, json.dumps({"format": version, **record}, indent=1) + "\n", mode)


def read_record(path: Path, version: int = FORMAT) -> dict[str, Any] | None:
    """Read what `write_record` stored; None if there is no such file."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _BAD_BLOCKS:
            raise
        raise Damaged(f"{path} is damaged ({error}). Restore it from a backup.") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise Damaged(f"{path} has no format version, so hearth.sglang did not write it. Move it away.")
    if record["format"] > version:
        raise HearthError(
            f"{path} has format {record['format']}, and this hearth.sglang reads up to {version}. "
            "Upgrade the collection."
        )
    return record


def read_if_sound(path: Path) -> dict[str, Any] | None:
    """For a record that is made anew when it is missing: a damaged one reads as missing."""
    try:
        return read_record(path)
    except Damaged:
        return None


def to_record(data: object) -> dict[str, Any]:
    """A dataclass's fields."""
    return dict(vars(data))


def from_record(kind: type[_Data], record: Mapping[str, Any]) -> _Data:
    """The reverse. A key that the dataclass does not know is left out, and a missing one gets its default."""
    return kind(**{name: record[name] for name in vars(kind)["__dataclass_fields__"] if name in record})


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that the kernel frees when the process dies. Without `wait`, raises BlockingIOError if taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a", encoding="utf-8") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
