"""Which code carries out each action. Changes, comparisons and rehearsals all go through `perform`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...model.plan import Action
from ..change import routing
from . import finish, proving, read_ahead, starting, stopping, together
from .step_run import StepRun


class Row(NamedTuple):
    do: Callable[[StepRun], None]
    judges: bool = False  # its failure is a finding about the release
    only_asks: bool = False  # it changes nothing on the host, and adds to the evidence


def _nothing_more(run: StepRun) -> None:
    """Do nothing, since the step's route changes are all that there is to it."""


def _together(run: StepRun) -> None:
    together.bring_in(run, perform)


def _approve(run: StepRun) -> None:
    run.report = finish.hold_for_approval(run.machine, run.change)


def _commit(run: StepRun) -> None:
    run.report = finish.commit(run.machine, run.change, run.releases)


ACTIONS: dict[Action, Row] = {
    "read": Row(read_ahead.read),
    "start": Row(starting.start, judges=True),
    "wake": Row(starting.wake),
    "together": Row(_together),
    "prove": Row(proving.prove, judges=True, only_asks=True),
    "route": Row(_nothing_more),
    "prove_routed": Row(proving.prove_routed, judges=True, only_asks=True),
    "measure": Row(proving.measure, judges=True),
    "recheck": Row(proving.recheck, judges=True, only_asks=True),
    "withdraw": Row(_nothing_more),
    "drain": Row(stopping.drain),
    "stop": Row(stopping.stop),
    "sleep": Row(stopping.rest),
    "keep": Row(stopping.rest),
    "settle": Row(_nothing_more),
    "approve": Row(_approve),
    "commit": Row(_commit),
}


def perform(run: StepRun) -> None:
    """Make the step's route changes, and then do its action, or as much of it as there is time for."""
    machine = run.machine
    change = run.change
    step = run.step
    if step.release in change.failed:
        run.say("Not done, because an earlier step of this release failed.")
        return
    if step.routes or step.drop:
        routing.reroute(machine, step, run.releases, routing.awaited(machine, change), change.target)
    elif step.action in ("prove_routed", "commit"):
        routing.follow_gates(machine, change.target, step.release)
    row = ACTIONS[step.action]
    if not row.judges:
        row.do(run)
        return
    cause = run.subject.put_to(partial(row.do, run))
    if cause:
        run.say(f"FAILED: {cause}")
