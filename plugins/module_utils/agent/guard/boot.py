"""The time from a boot to the first change after it."""

from __future__ import annotations

from ...model.machine import Machine
from ...serving.change.lease import load_change
from ...serving.generation.state import load_state, started
from ...serving.release.store import load_releases

DRIVER_PATIENCE = 300
CARD_PATIENCE = 30  # seconds for the last cards, once the driver works. Their services then start when they appear.


def is_over(machine: Machine) -> bool:
    return machine.disk.modified(machine.layout.run / "booted") is not None


def note_over(machine: Machine) -> None:
    """Note that the boot is over: a change is open, and owes every committed service its start."""
    if not is_over(machine):
        machine.disk.write(machine.layout.run / "booted", "")


def wait_for_gpus(machine: Machine) -> None:
    """The probe also makes the driver create its device files, which the service account cannot do."""
    if is_over(machine):
        return
    releases, members = load_releases(machine), started(load_state(machine).current).values()
    known = [releases[member["release"]] for member in members if member["release"] in releases]
    needed = {gpu for release in known for gpu in release.gpus}
    give_up = machine.clock.monotonic() + DRIVER_PATIENCE
    while needed and machine.clock.monotonic() < give_up and load_change(machine) is None:
        facts = machine.cards.facts(probe=True)
        if facts["state"] == "working":
            if needed <= {gpu["uuid"] for gpu in facts["gpus"]}:
                return
            give_up = min(give_up, machine.clock.monotonic() + CARD_PATIENCE)
        machine.clock.sleep(2)
