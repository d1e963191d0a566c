"""Take a change from one step to the next. The same code serves Ansible's tasks and the guard."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Caller, DoStep, Renew, Report, StepResult
from ..change import attempt, routing
from ..change.lease import continuing, load_change, pending_notice, save_change
from ..change.model import Change
from ..release.store import load_releases
from ..reports import progress
from ..reports.overview import overview
from . import failure, lifecycle
from .step_run import StepRun
from .table import ACTIONS, perform


def do_step(machine: Machine, caller: Caller, request: DoStep) -> StepResult:
    """Do the next step of a controller's run, if that run still holds the lease."""
    with continuing(machine, caller.run) as change:
        if request.index != change.done:
            raise HearthError(f"Step {request.index} of change {caller.run} is out of turn. Run the playbook again.")
        result = advance(machine, change)
    if result["report"]:
        result["overview"] = overview(machine)
    return result


def renew(machine: Machine, caller: Caller, request: Renew) -> None:
    """Extend the lease of a run that waits for other hosts, and see that what it has started still runs."""
    with continuing(machine, caller.run) as change:
        try:
            if not change.restoring:
                _require_same_processes(machine, change)
        finally:
            save_change(machine, change)


def _require_same_processes(machine: Machine, change: Change) -> None:
    releases = load_releases(machine)
    for name, invocation in change.invocations.items():
        release = releases[name]
        try:
            lifecycle.require_same_process(machine, release, invocation, "while waiting for the other hosts")
        except HearthError as error:
            raise HearthError(failure.record(machine, change, release, error)) from error


def run_to_end(machine: Machine, change: Change) -> Report:
    """Do every step here on the host. The caller holds the lock."""
    while True:
        if not change.cursor:
            machine.log(change.steps[change.done].title)
        result = advance(machine, change)
        if result["report"]:
            return result["report"]
        for line in result["lines"]:
            machine.log(f"  {line}")


def advance(machine: Machine, change: Change) -> StepResult:
    """Do the next step, or with `more` in the result a part of it. The caller holds the lock."""
    step = change.steps[change.done]
    only_asks = ACTIONS[step.action].only_asks
    save_change(machine, change)
    change.cursor.setdefault("timer", machine.clock.monotonic())
    change.cursor.setdefault("began", machine.clock.time())
    run = StepRun(machine, change, step, load_releases(machine), change.cursor)
    try:
        routing.hold(machine, routing.awaited(machine, change))
        perform(run)
        if run.paused and "wait" in run.cursor:
            run.say(progress.report(machine, run.release, run.cursor["wait"]))
    except (HearthError, OSError) as error:
        _handle_failure(run, error)
    result = StepResult(
        changed=not only_asks, lines=run.lines, more=run.paused, report=run.report, overview=None, pending=None
    )
    if run.report:
        if change.pending:
            result["pending"] = pending_notice(machine, change)
        return result
    if not run.paused:
        seconds = machine.clock.monotonic() - change.cursor["timer"]
        change.attempt["steps"].append({"title": step.title, "seconds": round(seconds, 2)})
        change.done += 1 + len(change.covered_by(change.done))
        change.cursor = {}
    save_change(machine, change)
    if only_asks:
        attempt.keep_unfinished(machine, change.attempt)
    return result


def _handle_failure(run: StepRun, error: Exception) -> None:
    """Record a failure, and raise it unless this is a restore. That goes on, and its last step raises every cause."""
    machine = run.machine
    change = run.change
    step = run.step
    cause = failure.record(machine, change, run.releases.get(step.release or ""), error)
    if not change.restoring or step.action == "commit":
        if load_change(machine):
            save_change(machine, change)
        raise HearthError(cause) from error
    change.failed.setdefault(step.release or "router", cause)
    run.lines = [failure.notice(change, cause)]
    run.paused = False
