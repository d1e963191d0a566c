"""Attempts on disk: one folder each, named by id."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from ...base import ownership
from ...base.errors import HearthError
from ...base.files import read_record, write_atomic, write_record
from ...base.system.secrets import scrub_record
from ...model.attempt import Attempt
from .attempt import Record
from .junit import junit
from .page import report
from .public import public

RECORD = "record.json"
PUBLIC_RECORD = "public/evidence.json"
ATTEMPTS_READ_FOR_SPEED = 200
OURS = ownership.named(
    r"\d{8}T[\d.]+Z-\w+/(record\.json|report\.html|public/(evidence\.json|junit\.xml|report\.html)?)?"
)


def write(folder: Path, attempt: Record, secrets: Sequence[str] = ()) -> Path:
    """Write the attempt's private and public evidence, and return its folder. Writing an id again updates it."""
    name = str(attempt.get("id") or "")
    if not re.fullmatch(r"\w[\w.:+-]*", name):
        raise HearthError(f"{name!r} cannot name an evidence folder. Use letters, digits, dots and dashes.")
    record = scrub_record(attempt, secrets)
    shared, earlier = public(record), _earlier(folder, name)
    target = folder / name
    write_record(target / RECORD, record, mode=0o600)
    write_atomic(target / "report.html", report(record, earlier, private=True), 0o600)
    write_record(target / PUBLIC_RECORD, shared)
    write_atomic(target / "public/junit.xml", junit(shared))
    write_atomic(target / "public/report.html", report(shared, earlier, private=False))
    return target


def latest(folder: Path) -> Attempt | None:
    """The newest private record that can be read. A damaged one must not stop a run."""
    for each in _newest_first(folder):
        with suppress(HearthError):
            if record := read_record(each / RECORD):
                del record["format"]
                return cast(Attempt, record)
    return None


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), reverse=True) if folder.is_dir() else []


def _earlier(folder: Path, name: str) -> list[Record]:
    """The public records before this one, newest first."""
    found: list[Record] = []
    for each in [each for each in _newest_first(folder) if each.name < name][:ATTEMPTS_READ_FOR_SPEED]:
        with suppress(HearthError):
            if record := read_record(each / PUBLIC_RECORD):
                found.append(record)
    return found
