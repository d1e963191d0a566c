"""What the host's own units run. Units that earlier versions wrote call it too, so its words never change."""

from __future__ import annotations

import os
import time

from ..base.errors import HearthError
from ..change.attempt import close_abandoned
from ..change.execute import run_to_end
from ..change.finish import brought_back
from ..change.lease import take_over
from ..change.pulse import is_hung
from ..change.restore import open_restore
from ..change.rollback import HUNG_TARGET, rolling_back
from ..generation.state import load_state
from ..machine.config import load_config
from ..machine.interface import Machine
from ..machine.real import RealMachine, log
from ..operations import jobs
from ..operations.verify import prove_rollback
from ..protocol import Caller, ProveRollback, Rollback
from ..release.model import is_follower
from ..release.store import load_releases
from ..sharing import launcher
from . import daemon

HEALTH_GATES = ("health", "adapters", "embedding", "rerank")  # brief ones, since `systemctl start` waits for them


def main(words: list[str]) -> int:
    os.umask(0o022)
    try:
        if words[0] == launcher.WORD:  # as the service account, which may not read the host's settings
            launcher.main(words[1:])
        machine = RealMachine(load_config())
        if words[0] == "job":
            return jobs.work(machine, words[1])
        if words[0] == "guard":
            daemon.serve(machine)
            return 1
        if words[0] == "rollback":
            roll_back(machine, os.environ.get("HEARTH_GENERATION"))
        else:
            restore(machine)
    except (HearthError, OSError) as error:
        log(str(error))
        return 1
    return 0


def roll_back(machine: Machine, to: str | None) -> None:
    """hearth-rollback.service, and hearth-rollback@N.service."""
    if to and not to.isdecimal():
        raise HearthError(f"'{to}' is not a generation's number. Use, for example, hearth-rollback@3.")
    caller = Caller(_run_id(machine), machine.hostname())
    with rolling_back(machine, caller, Rollback(to=int(to) if to else None)) as (change, why):
        machine.log(why)
        machine.log("\n".join(run_to_end(machine, change)["table"]))
        if services := brought_back(machine, change):
            _require_healthy(machine, caller, services)


def _require_healthy(machine: Machine, caller: Caller, services: list[str]) -> None:
    """The lock is still held, so a hung engine gets no gate: its timeouts would keep the guard from restarting it."""
    members, releases, failures = load_state(machine).current["services"], load_releases(machine), []
    for name in services:
        release = releases[members[name]["release"]]
        if not is_follower(release) and is_hung(machine, release, HUNG_TARGET):
            failures.append(f"{name} does not answer.")
    if not failures:
        proved = prove_rollback(machine, caller, ProveRollback(services), HEALTH_GATES)
        machine.log("\n".join(proved["table"]))
        failures = proved["failures"]
    if failures:
        raise HearthError("\n".join([*(f"NOT PROVEN: {each}" for each in failures), "The rollback stands."]))


def restore(machine: Machine) -> None:
    """hearth-restore.service."""
    run = _run_id(machine)
    with take_over(machine, run) as replaced:
        if replaced:
            close_abandoned(machine, replaced.attempt, "hearth-restore ended it.")
        machine.log("\n".join(run_to_end(machine, open_restore(machine, run))["table"]))


def _run_id(machine: Machine) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ-host", time.gmtime(machine.clock.time()))
