"""Whether engines are working, for anyone."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.release import Release
from ...sglang.log import shows_work
from ..release.store import load_releases

Work = tuple[list[bytes], list[str]]


def work_done(machine: Machine, release: Release) -> Work:
    """The engine's token counters and its last batches, which change whenever it processes tokens."""
    counters = machine.engines.token_counters(release)
    return counters, [line for line in machine.servers.log(release, 200) if shows_work(line)][-3:]


def work_beside(machine: Machine, release: Release) -> dict[str, Work]:
    """The work done by each other engine on its cards."""
    found = {}
    for other in load_releases(machine).values():
        is_neighbour = other.gpu_share and other.id != release.id and set(other.gpus) & set(release.gpus)
        if is_neighbour and machine.servers.inspect(other).state == "running":
            found[other.id] = work_done(machine, other)
    return found
