"""The file of the module accept_fidelity, which does by hand what a host does for each release."""

from __future__ import annotations

from pathlib import Path

from ...base.errors import HearthError
from ...base.files import read_record, write_record
from ...model.fidelity import Reference, sealed, unsealed

_RECORD = "Record one from a server that you trust, with record: true."


def read(path: Path, kind: str) -> Reference:
    try:
        record = read_record(path)
    except OSError as error:
        raise HearthError(f"The reference {path} cannot be read: {error.strerror}.") from None
    if record is None:
        raise HearthError(f"There is no reference at {path}. {_RECORD}")
    reference = unsealed(record)
    if reference is None:
        raise HearthError(f"{path} is not a reference of this gate, or it has been edited. {_RECORD}")
    if reference["kind"] != kind:
        raise HearthError(f"{path} is the reference of a server whose kind is {reference['kind']}. Give that `kind`.")
    return reference


def require_ours(path: Path) -> None:
    """Recording replaces an earlier reference, and no other file."""
    try:
        is_ours = not path.exists() or not path.stat().st_size or "reference" in (read_record(path) or {})
    except (HearthError, OSError):
        is_ours = False
    if not is_ours:
        raise HearthError(f"{path} exists and is not a reference of this gate. Remove it, or name another file.")


def write(path: Path, reference: Reference) -> None:
    try:
        write_record(path, sealed(reference))
    except OSError as error:
        raise HearthError(f"The reference {path} cannot be written: {error.strerror}.") from None
