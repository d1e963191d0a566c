"""Whether engines are working, for anyone."""

from __future__ import annotations

import re

from ...model.machine import Machine
from ...model.release import Release
from ..release.store import load_releases

Work = tuple[list[bytes], list[str]]
_BATCH_LINE = re.compile(r"(Prefill|Decode) batch|throughput: [1-9]")


def work_done(machine: Machine, release: Release) -> Work:
    """Changes whenever the engine processes tokens: its token counters, and its log of batches."""
    counters = machine.engines.token_counters(release)
    return counters, [line for line in machine.servers.log(release, 200) if _BATCH_LINE.search(line)][-3:]


def work_beside(machine: Machine, release: Release) -> dict[str, Work]:
    """That of the other engines on its cards."""
    near = [each for each in load_releases(machine).values() if each.gpu_share and set(each.gpus) & set(release.gpus)]
    up = [each for each in near if each.id != release.id and machine.servers.inspect(each).state == "running"]
    return {each.id: work_done(machine, each) for each in up}
