"""What keeps the committed generation from being whole, and when the host tries again. A reboot forgets it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from ...base.files import from_record
from ...base.records import read_dispensable
from ...model.machine import Machine
from .model import Change
from .snapshot import Snapshot

FIRST_PAUSE, LONGEST_PAUSE = 10, 600  # seconds. Each is twice the one before.


def pause_after(tries: int) -> float:
    return float(min(FIRST_PAUSE << min(tries - 1, 20), LONGEST_PAUSE))


@dataclass
class PendingRetry:
    """What the guard is to try again, and how often it has."""

    message: str = ""
    tries: int = 0
    time: float = 0  # of the last one, on the monotonic clock
    failed: list[str] = field(default_factory=list)  # releases
    owed: list[str] = field(default_factory=list)  # those of them that are stopped because we could not start them
    given_up: list[str] = field(default_factory=list)  # those of which the operator has had `gave_up`

    @property
    def due(self) -> float:
        return self.time + pause_after(self.tries)

    @property
    def is_at_longest_pause(self) -> bool:
        """Whether the pause has stopped growing. One more failure then leaves no evidence and calls nobody."""
        return pause_after(self.tries) == LONGEST_PAUSE


def load_retry(machine: Machine) -> PendingRetry | None:
    record = read_dispensable(machine.disk, machine.layout.run / "trouble.json")
    return from_record(PendingRetry, record) if record else None


def _save(machine: Machine, retry: PendingRetry) -> None:
    machine.disk.write_record(machine.layout.run / "trouble.json", asdict(retry), mode=0o600)


def _message(machine: Machine, causes: Iterable[str], tries: int) -> str:
    advice = (
        f"The host tries again by itself, after {pause_after(tries):.0f} s. Fix the cause above, then run site.yml, "
        "or rollback.yml with -e promote_rollback_to=N (status.yml lists them), "
        "or on the host: systemctl start hearth-restore"
    )
    return "\n".join([*causes, Snapshot(machine).describe(), advice])


def note_end(machine: Machine, change: Change) -> PendingRetry | None:
    """Record what a change has left down, or that nothing is. The caller holds the lock."""
    if not change.failed:
        machine.disk.remove(machine.layout.run / "trouble.json")
        return None
    before, failed = load_retry(machine) or PendingRetry(), list(change.failed)
    causes = [f"Generation {change.target['number']} could not be restored in full.", *change.failed.values()]
    retry = PendingRetry(
        message=_message(machine, causes, before.tries + 1),
        tries=before.tries + 1,
        time=machine.clock.monotonic(),
        failed=failed,
        owed=[name for name in failed if name not in change.invocations],
        given_up=[name for name in before.given_up if name in failed],
    )
    _save(machine, retry)
    return retry


def note_given_up(machine: Machine, release_id: str, tries: int) -> None:
    """Have the guard try a release that systemd has stopped restarting. The caller holds the lock."""
    retry = load_retry(machine) or PendingRetry()
    if release_id not in retry.failed:
        retry.failed.append(release_id)
        causes = [f"{name} keeps crashing, or cannot start. See: journalctl -u hearth-guard" for name in retry.failed]
        retry.message = _message(machine, causes, tries)
        retry.tries = tries
        retry.time = machine.clock.monotonic()
    retry.given_up.append(release_id)
    _save(machine, retry)


def try_again_now(machine: Machine) -> None:
    """End the pause, since a cause has gone. The caller holds the lock."""
    retry = load_retry(machine)
    if retry:
        retry.time -= LONGEST_PAUSE
        _save(machine, retry)
