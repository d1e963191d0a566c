"""Telling an engine that is loading from one that is stuck, and remembering which process has finished loading."""

from __future__ import annotations

from ...base.errors import HearthError
from ...base.files import digest
from ...model.machine import Machine
from ...model.release import Release
from ...sglang.log import is_complaint_of_a_poll
from .model import Starting
from .weights import note_folders

BUSY_SHARE = 0.05  # of one core: above what answering our polls costs
BUSY_BYTES = 2**20  # read from disk between two looks


class Stuck(HearthError):
    """A start that shows no progress."""


class TooSlow(HearthError):
    """A start that shows progress, but has used up its time."""


def begin(machine: Machine, invocation: str, began: float, fresh: bool = False) -> Starting:
    now = machine.clock.monotonic()
    return Starting(began=began, moved=now, fresh=fresh, invocation=invocation, looked=0, seen=("", 0, 0))


def has_stalled(machine: Machine, release: Release, starting: Starting) -> bool:
    """Look once, and keep in `starting` what was seen."""
    now = machine.clock.monotonic()
    limit = machine.config.stall_timeout
    servers = machine.servers
    since, last = now - starting["looked"], starting["seen"]
    if since < min(5, limit / 4):
        return False
    log = digest([line for line in servers.log(release, 200) if not is_complaint_of_a_poll(line)][-100:])
    seconds, read = servers.effort(servers.pids(release))
    if log != last[0] or abs(seconds - last[1]) > BUSY_SHARE * since or read - last[2] > BUSY_BYTES:
        starting["moved"] = now
    starting["looked"], starting["seen"] = now, (log, seconds, read)
    return now - starting["moved"] > limit


def stall_notice(machine: Machine) -> str:
    limit = f"{machine.config.stall_timeout:g} s (sglang_service_stall_timeout)"
    return f"is stuck while starting: no log line, computation or reading for {limit}"


def note_loaded(machine: Machine, release: Release, invocation: str) -> None:
    if last_loaded(machine, release.id) != invocation:
        note_folders(machine, release, invocation)
        machine.disk.write(machine.layout.run / "loaded" / release.id, invocation)


def last_loaded(machine: Machine, release_id: str) -> str | None:
    """The invocation that was last seen ready, since the boot."""
    content = machine.disk.read(machine.layout.run / "loaded" / release_id)
    return content.decode(errors="replace") if content else None
