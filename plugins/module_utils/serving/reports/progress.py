"""What an engine that is starting is busy with, and how long it is likely to take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...model.machine import Machine
from ...model.release import Named, Release
from ...sglang import log as engine_log
from ..change.model import Starting
from ..generation.state import Generation, load_state
from ..release.store import observed

LOG_LINES = 1000  # enough to look past a flood of warnings
_COMPILERS = {b"nvcc", b"cicc", b"ptxas", b"cc1plus", b"ninja"}


def phase_in(log: Sequence[str], programs: Iterable[bytes] = ()) -> str:
    """What a starting engine is busy with.

    `programs` are the names of the engine's processes, since a JIT compiler writes nothing to the log.
    """
    if _COMPILERS.intersection(programs):
        return engine_log.COMPILING
    return engine_log.phase(log)


def phase(machine: Machine, release: Release) -> str:
    servers = machine.servers
    names = (machine.disk.read(Path(f"/proc/{pid}/comm")) or b"" for pid in servers.pids(release))
    return phase_in(servers.log(release, LOG_LINES, servers.inspect(release).started - 1), map(bytes.strip, names))


def last_start(machine: Machine, release: Named, leaving: Generation) -> float | None:
    """The seconds of this release's last start, or failing that of its predecessor's."""
    before = leaving["services"].get(release.service)
    names = [release.id, *([before["release"]] if before else [])]
    return next(filter(None, (observed(machine, name).get("start_seconds") for name in names)), None)


def outlook(spent: float, expected: float | None) -> str:
    if expected is None:
        return "There is no earlier start to go by; a first one can take several minutes."
    if spent < expected:
        return f"Expect about {expected:.0f} s in all, as for the last start."
    return f"This is longer than the last start, which took {expected:.0f} s."


def report(machine: Machine, release: Release, starting: Starting) -> str:
    spent = machine.clock.monotonic() - starting["began"]
    expected = last_start(machine, release, load_state(machine).current)
    return f"{spent:.0f} s: {phase(machine, release)}. {outlook(spent, expected)}"
