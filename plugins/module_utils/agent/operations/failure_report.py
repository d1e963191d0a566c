"""All that the host knows of a run's failure, for the controller to keep. Reads only."""

from __future__ import annotations

from ...base.layout import GUARD_UNIT
from ...base.system import systemd
from ...base.system.secrets import scrub
from ...model.machine import Machine
from ...model.protocol import Caller, FailureReport, ReadFailure
from ...serving.change.attempt import secrets_of
from ...serving.change.retries import load_retry
from ...serving.release.store import load_releases

LOG_LINES = 5000


def read_failure(machine: Machine, caller: Caller, request: ReadFailure) -> FailureReport | None:
    """The run's own failed attempt, or else the guard's while that leaves something down."""
    attempt, retry = machine.evidence.latest(machine.layout.evidence), load_retry(machine)
    if not attempt or attempt["outcome"] != "failed" or not (attempt.get("run") == caller.run or retry):
        return None
    releases, logs = load_releases(machine), {}
    for name in {*(service["release"] for service in attempt["services"]), *(retry.failed if retry else ())}:
        if name in releases:
            logs[name] = machine.servers.log(releases[name], LOG_LINES, attempt["started"] - 1)
    if retry:
        logs["guard"] = systemd.journal(GUARD_UNIT, LOG_LINES, attempt["started"] - 1)
    secrets = secrets_of(machine, releases)
    texts = {name: scrub("\n".join(lines), secrets) + "\n" for name, lines in logs.items() if lines}
    return FailureReport(attempt=attempt, logs=texts)
