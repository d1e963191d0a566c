"""What a change asks of a release's cards, whether it has them whole or a share of each."""

from __future__ import annotations

from ...base.errors import HearthError
from ...base.layout import SERVICE_USER
from ...base.progress import human_bytes
from ...model.machine import Machine
from ...model.release import Release, StoredRelease
from ...provision.gpu.occupancy import HELD, override
from ...sglang.share import Share
from . import sleepers
from .launcher import turn_path

RESTORE_PATIENCE = 5  # seconds, after which a smaller pool is better than no service


def occupied(machine: Machine, release: Release) -> list[str]:
    """Why it could not have its cards, or its share of them, now."""
    if not (isinstance(release, StoredRelease) and release.gpu_share):
        return machine.cards.occupied(release.gpus, machine.config.ignore)
    found = {gpu["uuid"]: gpu for gpu in machine.cards.facts(probe=False, holders=False)["gpus"]}
    lost = [uuid for uuid in release.gpus if uuid not in found]
    if lost:
        return [f"The driver no longer sees {', '.join(lost)}, so the host needs a reboot."]
    sizing = Share.of(release.gpu_share, release.args).size([found[uuid] for uuid in release.gpus])
    if sizing.granted == sizing.wanted or HELD in machine.config.ignore:
        return []
    return [
        f"{release.id} is to have {human_bytes(sizing.wanted)} of each card for its weights and pools, and only "
        f"{human_bytes(sizing.granted)} can be had. Something is over its share: see nvidia-smi. Stop that, or leave "
        f"more of the card outside the shares. {override(HELD)}"
    ]


def until_free(machine: Machine, release: Release, restoring: bool) -> None:
    """Wait until the release can have its cards, or its share of them."""
    if not release.gpu_share:
        sleepers.until_free(machine, release.gpus)
        return
    patience = RESTORE_PATIENCE if restoring else machine.config.stop_timeout
    give_up = machine.clock.monotonic() + patience
    problems = occupied(machine, release)
    while problems and machine.clock.monotonic() < give_up:
        machine.clock.sleep(0.5)
        problems = occupied(machine, release)
    if problems and not restoring:
        raise HearthError(f"After {patience:g} s: {' '.join(problems)}")


def make_turns(machine: Machine, release: StoredRelease) -> None:
    """Make the files that engines on a shared card lock. One that is there may be held, so it is never replaced."""
    if not release.gpu_share:
        return
    for uuid in release.gpus:
        path = turn_path(machine.layout, uuid)
        if machine.disk.modified(path) is None:
            machine.disk.write(path, "", 0o640, SERVICE_USER)
