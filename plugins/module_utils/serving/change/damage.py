"""Finding and mending damaged records. Until they are mended, their readers manage without them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...base.layout import CONFIG
from ...base.records import Twice, is_damaged
from ...model.machine import Machine
from ...provision.router.places import Places
from ..generation.state import load_state, releases_of, state_record
from ..release.store import keep_copy_of, observed_path, release_ids, release_record


def _essential(machine: Machine) -> list[Twice[Any]]:
    return [state_record(machine), *(release_record(machine, name) for name in release_ids(machine))]


def _damaged_notes(machine: Machine) -> list[Path]:
    notes = [machine.layout.state / name for name in ("attempt.json", "last-gates.json")]
    notes += [observed_path(machine, name) for name in release_ids(machine)]
    return [path for path in notes if is_damaged(machine.disk, path)]


def mendable(machine: Machine) -> list[str]:
    """What `mend` would put right, a clause each."""
    found = []
    for record in _essential(machine):
        damage = record.damage()
        if damage:
            found.append(damage)
    for path in _damaged_notes(machine):
        found.append(f"{path} is damaged, and is done without")
    return found


def report(machine: Machine) -> list[str]:
    """All the damage, also that which other stages of site.yml mend by writing the file anew."""
    found, router = mendable(machine), Places.of(machine.layout)
    others = [CONFIG, router.table, router.keys, router.local_key, router.addresses]
    found += [f"{path} is damaged" for path in others if is_damaged(machine.disk, path)]
    for name in releases_of(load_state(machine).current):
        record = release_record(machine, name)
        if not record.damage() and record.read() is None:
            found.append(f"{record.path} is missing, and has no copy")
    return found


def mend(machine: Machine) -> list[str]:
    """Put each damaged record right, and return lines for the operator. The caller holds the lock."""
    lines = []
    for record in _essential(machine):
        text = record.damage()
        if text:
            kept = keep_copy_of(machine, record.path, record.path.parent.name)
            record.mend()
            lines.append(f"Mended: {text}.")
            if kept:
                lines[-1] += f" What it held is kept as {kept}."
    for path in _damaged_notes(machine):
        kept = keep_copy_of(machine, path, path.parent.name)
        machine.disk.remove(path)
        lines.append(f"Removed {path}, which was damaged. What it held is kept as {kept}.")
    keep_copies(machine)
    return lines


def keep_copies(machine: Machine) -> None:
    """Give each essential record its second copy. It never fails. The caller holds the lock."""
    for record in _essential(machine):
        record.keep_copy()
