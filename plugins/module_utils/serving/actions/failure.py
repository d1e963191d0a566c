"""What the operator is told of a failed step besides its cause: the log lines that bear on it, and what to do."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.errors import HearthError
from ...base.system.secrets import scrub
from ...model.gates import GateResult
from ...model.machine import Machine
from ...model.release import Release
from ...sglang import diagnosis
from ..change import attempt
from ..change.loading import Stuck, TooSlow
from ..change.model import GUARD, Change
from ..release.store import load_releases
from ..reports import progress
from .lifecycle import Crashed

MOST_LINES = 8
_AGAIN = "and run site.yml again."


class Rejected(HearthError):
    """A release that runs, but is not what was asked for."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(message)
        self.advice = advice


def gate_words(name: str, stage: str, gate: str, message: str) -> str:
    return f"{name} failed its {stage} {gate} gate: {message.removeprefix(f'{gate} failed: ')}"


def failed_gate(release: Release, result: GateResult) -> Rejected:
    text = gate_words(release.id, result["stage"], result["gate"], result["msg"])
    if any(case.get("slower") for case in result["cases"]):
        return Rejected(text, f"Take back what made it slower, {_AGAIN}")
    advice = (
        f"Correct the service in the inventory, {_AGAIN} The evidence's report.html has each case in full. "
        "If the gate is wrong about this model, waive the case with a reason (docs/guides/gates.md)."
    )
    return Rejected(text, advice)


def record(machine: Machine, change: Change, release: Release | None, error: Exception) -> str:
    """Keep the change's first failure as evidence. Returns the cause, with what the release's log says about it."""
    cause = scrub(str(error), attempt.secrets_of(machine, load_releases(machine)))
    if change.attempt["error"] is None:
        change.attempt["error"] = cause
        if release:
            started = machine.servers.inspect(release).started
            change.attempt["journal"] = machine.servers.log(release, 30, started - 600)
    if release is None:
        return cause
    since = change.attempt["started"]
    if not isinstance(error, (Crashed, Stuck)):  # which may have happened in an earlier step
        since = change.cursor.get("began", since)
    return "\n".join([cause, *explain(machine, release, error, since, advise=not change.restoring)])


def notice(change: Change, cause: str) -> str:
    """The line for a failure that a restore goes on after. The guard's journal gets the cause at once."""
    if change.run == GUARD:
        return f"FAILED: {cause}"
    return "FAILED. The other steps go on, and the reason comes last."


def explain(machine: Machine, release: Release, error: Exception, since: float, advise: bool) -> list[str]:
    """The lines that follow the cause. `since` is when the log may begin to bear on it."""
    log = machine.servers.log(release, progress.LOG_LINES, since)
    lines = []
    if isinstance(error, (Stuck, TooSlow)):
        lines.append(f"It was {progress.phase_in(log)}.")
    is_the_engines = isinstance(error, (Stuck, TooSlow, Crashed))
    quoted = diagnosis.telling_lines(log, or_last=is_the_engines)[-MOST_LINES:]
    if quoted:
        lines.append("From its log:")
        for line in quoted:
            lines.append(f"  {line}")
    if quoted or is_the_engines:
        command = f"journalctl -a -u {release.unit}" if release.unit else f"{release.runtime} logs {release.container}"
        lines.append(f"The whole log, on the host: {command}")
    if advise and isinstance(error, (Rejected, Stuck, Crashed)):  # any other error names its own fix
        lines.append(f"What to do: {_advice(error, log)}")
    return lines


def _advice(error: Rejected | Stuck | Crashed, log: Sequence[str]) -> str:
    if isinstance(error, Rejected):
        return error.advice
    if isinstance(error, Stuck):
        return f"See 'stuck while starting' in docs/guides/troubleshooting.md, correct the service, {_AGAIN}"
    return f"{diagnosis.advice(log)}, {_AGAIN}"
