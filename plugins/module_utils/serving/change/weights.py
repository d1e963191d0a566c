"""Whether an engine runs the weights that were proven. A folder of the user's can change under its release."""

from __future__ import annotations

from ...base.errors import HearthError
from ...base.records import read_dispensable
from ...model.machine import Machine
from ...model.release import Named, StoredRelease
from ..release.folders import edited_folders


class NotProven(HearthError):
    """The change has come to its end and is serving, but not what was proven."""


def note_folders(machine: Machine, release: Named, invocation: str) -> None:
    """Note which folders had changed when a process loaded them. What happens later no longer reaches it."""
    if not isinstance(release, StoredRelease):
        return
    edited = edited_folders(machine, release)
    if edited:
        record = {"invocation": invocation, "edited": edited}
        machine.disk.write_record(machine.layout.run / "other-weights" / release.id, record)


def other_weights(machine: Machine, release_id: str, invocation: str) -> list[str]:
    """A clause for each folder that had changed when this process loaded it."""
    record = read_dispensable(machine.disk, machine.layout.run / "other-weights" / release_id)
    return list(record["edited"]) if record and record["invocation"] == invocation else []
