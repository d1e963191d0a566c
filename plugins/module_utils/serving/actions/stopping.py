"""The actions that take an engine out of service: drain, and then stop, sleep or keep."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ...base.errors import HearthError
from ...model.release import StoredRelease, is_trial
from ..change import draining
from ..change.routing import current_routes
from ..release.sleepers import Rest
from . import lifecycle, read_ahead, standby
from .step_run import StepRun


def drain(run: StepRun) -> None:
    """Let the requests of a release that has lost its routes finish."""
    machine, change = run.machine, run.change
    if _is_still_needed(run):
        return
    if change.restoring and machine.config.read_ahead and run.is_ahead("start"):
        read_ahead.begin(machine, change, run.releases)  # a restore does not wait for it
    if run.step.hung:
        return
    unfinished = draining.drain(machine, run.release, change.kind)
    if not unfinished:
        return
    run.say(unfinished)
    if change.restoring:  # it would wait for them again as it stops
        for index, step in enumerate(change.steps):
            if step.action == "stop" and step.release == run.release.id:
                change.steps[index] = replace(step, hung=True)


def stop(run: StepRun) -> None:
    """End the release's processes, and wait until what they held is free."""
    if _is_still_needed(run):
        return
    is_variant = run.change.kind == "comparison" and is_trial(run.release)
    run.subject.before_stop()
    _end_processes(run, kill=run.step.hung or is_variant)
    run.subject.after_stop()


def rest(run: StepRun) -> None:
    """Put the release on standby, asleep or loaded, or failing that stop it."""
    if _is_still_needed(run):
        return
    release = cast(StoredRelease, run.release)
    try:
        run.say(*standby.rest(run.machine, release, cast(Rest, run.step.rest)))
    except HearthError as error:
        run.say(f"WARNING: {release.id} is stopped instead, so a rollback starts it cold. {error}")
        _end_processes(run, kill=False)


def _is_still_needed(run: StepRun) -> bool:
    if run.change.failed and run.release.id in current_routes(run.machine).values():
        run.say(f"{run.release.id} keeps running, because its replacement failed.")
        return True
    return False


def _end_processes(run: StepRun, kill: bool) -> None:
    change = run.change
    try:
        lifecycle.stop(
            run.machine,
            run.release,
            kill=kill or run.is_ahead("wake"),
            hurry=change.restoring,
            await_cards=change.kind != "rehearsal",  # which holds no lock, so they may be another's by now
        )
    except HearthError as error:
        if not run.step.retiring and not change.restoring:
            raise
        run.say(f"WARNING: {error}")  # no reason to give up what works, or a restore
