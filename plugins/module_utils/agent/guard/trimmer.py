"""The guard's thread that keeps the hierarchical cache's disk tier within its budget."""

from __future__ import annotations

import time

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.release import StoredRelease
from ...serving.change.lease import load_change
from ...serving.generation.state import load_state, started
from ...serving.release.store import load_releases
from ...sglang.hicache import disk

PAUSE, IDLE_PAUSE = 1, 10  # seconds between two looks, with and without a disk tier
REST = 10  # times as long as the last look took


def keep_trimming(machine: Machine) -> None:
    seen = None
    while True:
        began, pause = time.monotonic(), IDLE_PAUSE
        try:
            if tiers := _tiers(machine):
                now = [(tier, disk.last_written(tier.folder)) for tier in tiers]
                if now != seen:
                    disk.trim(tiers, machine.layout.cache / "kv")
                seen, pause = now, PAUSE
        except (HearthError, OSError) as error:
            machine.log(f"The cache's disk tier could not be trimmed: {error}")
        time.sleep(max(pause, REST * (time.monotonic() - began)))


def _tiers(machine: Machine) -> list[disk.Tier]:
    """Each service's disk tier. During a change, its new release has the budget."""
    if not (machine.layout.cache / "kv").is_dir():
        return []
    change, releases = load_change(machine), load_releases(machine)
    members = {**started(load_state(machine).current), **(started(change.target) if change else {})}
    found = [releases.get(member["release"]) for member in members.values()]
    return [tier for each in found if isinstance(each, StoredRelease) and (tier := disk.tier_of(vars(each)))]
