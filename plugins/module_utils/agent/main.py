"""What the host's own units run. Stored units call it too, so its words never change."""

from __future__ import annotations

import os
import time

from ..base.errors import HearthError
from ..model.machine import Machine
from ..model.protocol import Caller, ProveRollback, Rollback
from ..serving.actions.execute import run_to_end
from ..serving.actions.finish import brought_back
from ..serving.change.attempt import close_abandoned
from ..serving.change.lease import take_over
from ..serving.opening.restore import open_restore
from ..serving.opening.rollback import rolling_back
from ..serving.release import launcher
from . import shutdown
from .guard import daemon
from .machine.config import load_config
from .machine.real import RealMachine, log
from .operations import jobs
from .operations.verify import prove_rollback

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
        if words[0] == "shutdown":
            shutdown.let_requests_finish(machine)
        elif words[0] == "rollback":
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
        services = brought_back(machine, change)
    if services:  # without the lock, so that the guard can restart an engine that hangs in a gate
        proved = prove_rollback(machine, caller, ProveRollback(services), HEALTH_GATES)
        machine.log("\n".join(proved["table"]))
        if proved["failures"]:
            lines = [f"NOT PROVEN: {failure}" for failure in proved["failures"]]
            raise HearthError("\n".join([*lines, "The rollback stands, and keeps serving."]))


def restore(machine: Machine) -> None:
    """hearth-restore.service."""
    run = _run_id(machine)
    with take_over(machine, run) as replaced:
        if replaced:
            close_abandoned(machine, replaced.attempt, "hearth-restore ended it.")
        machine.log("\n".join(run_to_end(machine, open_restore(machine, run))["table"]))


def _run_id(machine: Machine) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ-host", time.gmtime(machine.clock.time()))
