"""Telling the controller what this host has pinned of the collection's supplies."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.pins import Pinned
from ...model.protocol import Caller, Inventory, ReadPins
from ...serving.change.lease import pending_change
from ...serving.generation import pins
from ...serving.generation.state import load_state
from ...serving.release.store import load_releases


def read_pins(machine: Machine, caller: Caller, request: ReadPins) -> Pinned:
    state, pending = load_state(machine), pending_change(machine)
    newest = pending.target if pending else state.current
    return pins.pinned(state, newest, load_releases(machine) if pins.unpinned_services(newest) else {})


def overlooked(machine: Machine, caller: Caller, inventory: Inventory) -> Pinned | None:
    """The controller first assumes that nothing has moved, which saves a host that is up to date one request."""
    if inventory["update_pins"] or inventory["knows_pins"] or not inventory["wanted"]["supplied"]:
        return None
    found = read_pins(machine, caller, ReadPins())
    return found if pins.contradicts(found, inventory["wanted"]["supplied"]) else None
