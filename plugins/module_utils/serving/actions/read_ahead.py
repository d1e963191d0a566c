"""Reading the weights that a change is about to load into the page cache, while the old release is still up."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.machine import Machine
from ...model.plan import releases_with
from ...model.release import Release, StoredRelease
from ...sglang.args import has_dummy_weights
from ..change.model import Change
from .step_run import StepRun

SPARED = 0.1  # of the host's memory, which is left to everything else


def read(run: StepRun) -> None:
    """Begin to read the weights, and wait until that is done."""
    if not run.cursor.get("reading"):
        run.say(*begin(run.machine, run.change, run.releases))
        run.cursor["reading"] = True
    run.paused = not ends_within(run.machine, run.seconds)
    if run.paused and not run.lines:
        run.say("Still reading.")


def begin(machine: Machine, change: Change, releases: Mapping[str, Release]) -> list[str]:
    """Start reading in the background. It only saves time, so it never fails."""
    ahead, memory = change.steps[change.done :], machine.memory()
    copies = sum(step.rest["copy"] for step in ahead if step.rest)
    room = int(memory.available - SPARED * memory.total - copies)
    sizes: dict[str, int] = {}
    with suppress(HearthError, OSError):
        for name in releases_with(ahead, "start"):
            release = releases.get(name)
            if isinstance(release, StoredRelease) and not has_dummy_weights(release.args):
                sizes.update(_files(machine, release))
        parts = first_bytes(sizes, room)
        if parts:
            machine.read_ahead(parts)
        read, whole = sum(parts.values()), sum(sizes.values())
        limit = f" of {human_bytes(whole)}, which is what free memory allows" if read < whole else ""
        return [f"Reading {human_bytes(read)}{limit}."]
    return ["They could not be read ahead."]


def _files(machine: Machine, release: StoredRelease) -> dict[str, int]:
    """The size of each of its checkpoints' files, in the order in which SGLang loads them."""
    sizes: dict[str, int] = {}
    for each in release.checkpoints.values():
        files = machine.checkpoints.describe(each["spec"], machine.layout.checkpoints, {})["files"]
        sizes.update(sorted((str(PurePosixPath(each["path"], file["path"])), file["size"]) for file in files))
    return sizes


def first_bytes(sizes: Mapping[str, int], room: int) -> dict[str, int]:
    """How much of each file to read. Reading more than fits would push out what was read first."""
    parts = {}
    for path, size in sizes.items():
        if size and room > 0:
            parts[path] = min(size, room)
            room -= size
    return parts


def ends_within(machine: Machine, seconds: float) -> bool:
    give_up = machine.clock.monotonic() + seconds
    while machine.is_reading_ahead():
        if machine.clock.monotonic() > give_up:
            return False
        machine.clock.sleep(0.2)
    return True
