"""Storing each record again as it is read, which puts it in the machine's format. base/migration.py converts them."""

from __future__ import annotations

from ...model.machine import Machine
from ..generation.state import load_state, save_state, state_record
from ..release.store import load_releases, write_release_record
from . import damage
from .lease import load_change, write_change


def all_records(machine: Machine) -> None:
    """The caller holds the lock. Each write is atomic and changes no meaning, so this may stop anywhere."""
    damage.mend(machine)  # which keeps what a damaged record held
    for release in load_releases(machine).values():
        write_release_record(machine, release)
    if state_record(machine).read():
        save_state(machine, load_state(machine))
    change = load_change(machine)
    if change:
        write_change(machine, change)
