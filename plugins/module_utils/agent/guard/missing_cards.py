"""A card that the driver does not show keeps no other service waiting, and its own starts when it appears."""

from __future__ import annotations

from contextlib import suppress

from ...model.machine import Machine
from ...serving.change.lease import Busy, host_lock
from ...serving.change.model import Change
from ...serving.change.retries import load_retry, try_again_now
from ...serving.release.store import load_releases


def _missing(machine: Machine, uuids: set[str], probe: bool) -> set[str]:
    if not uuids:
        return set()
    return uuids - {gpu["uuid"] for gpu in machine.cards.facts(probe=probe, holders=False)["gpus"]}


def skip_starts(machine: Machine, change: Change, probe: bool) -> None:
    """Fail at once the starts that lack a card. A card that came late needs the `probe` for its device files."""
    releases = load_releases(machine)
    starting = [releases[step.release] for step in change.steps if step.action == "start" and step.release]
    cold = [each for each in starting if not machine.servers.inspect(each).occupies]
    missing = _missing(machine, {gpu for each in cold for gpu in each.gpus}, probe)
    for release in cold:
        if lacking := ", ".join(sorted(missing.intersection(release.gpus))):
            change.failed[release.id] = (
                f"The driver does not show {lacking}. {release.id} starts as soon as it does. "
                "A card that has fallen off the bus needs a reboot."
            )


class MissingCards:
    """Watches for the cards of releases that are down.

    The pause between two tries would leave one idle for up to ten minutes.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.uuids: set[str] = set()

    def look(self) -> None:
        machine, retry, needed = self.machine, load_retry(self.machine), set[str]()
        if retry:
            needed = {gpu for name, it in load_releases(machine).items() if name in retry.failed for gpu in it.gpus}
        missing = _missing(machine, needed, probe=False)
        with suppress(Busy):
            if appeared := (self.uuids & needed) - missing:
                with host_lock(machine, patience=0):
                    try_again_now(machine)
                machine.log(f"The driver now shows {', '.join(sorted(appeared))}.")
            self.uuids = missing
