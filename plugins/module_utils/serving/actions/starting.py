"""The actions that get an engine ready: start and wake."""

from __future__ import annotations

from typing import cast

from ...base.errors import HearthError
from ...model.release import StoredRelease, has_no_callers
from ..change import attempt, loading
from ..change.routing import current_routes
from ..change.start_checks import edited_builds
from ..release.folders import edited_folders
from . import lifecycle, standby
from .step_run import StepRun


def start(run: StepRun) -> None:
    """Start the release unless it runs, and wait until it has loaded."""
    launch(run)
    starting = run.cursor["wait"]
    seconds = run.seconds if run.company == 1 else 0  # the others get their turn meanwhile
    try:
        run.paused = not lifecycle.wait_until_ready(run.machine, run.release, starting, seconds)
    except (loading.Stuck, lifecycle.Crashed) as error:
        if not _is_worth_clearing_away(run, error):
            raise
        del run.change.invocations[run.release.id]
        del run.cursor["wait"]
        lifecycle.stop(run.machine, run.release, kill=True)  # or the next try would wait for it too
        if starting["fresh"]:
            raise
        run.paused = True
        run.say(f"{error} It was running before this change, and is started anew.")
    if not run.paused:
        run.subject.note_start(run.machine.clock.monotonic() - starting["began"])


def launch(run: StepRun) -> None:
    """The part of a start that needs the host's lock. It is done once, however often the step pauses."""
    if "wait" not in run.cursor:
        _warn_of_edits(run)
        hurry = run.change.restoring or run.change.kind == "rehearsal"
        run.cursor["wait"] = lifecycle.start(run.machine, run.release, hurry, run.company)
    run.change.invocations[run.release.id] = run.cursor["wait"]["invocation"]


def _warn_of_edits(run: StepRun) -> None:
    machine, release = run.machine, run.release
    if not isinstance(release, StoredRelease) or has_no_callers(release):
        return
    if machine.servers.inspect(release).occupies:
        return
    for edit in [*edited_folders(machine, release), *edited_builds(machine, [release])]:
        _warn(run, f"{edit}. The engine loads what is there now.")


def _is_worth_clearing_away(run: StepRun, error: HearthError) -> bool:
    """Whether a process that did not load is ended now, so that a new one can be tried."""
    release, restoring = run.release, run.change.restoring
    if release.cluster:  # a rank may be waiting for the others
        return False
    if has_no_callers(release):
        return False
    if run.cursor["wait"]["fresh"] and not restoring:
        return False
    if isinstance(error, lifecycle.Crashed) and restoring:  # only a promotion may have mended the cause
        return False
    return release.id not in current_routes(run.machine).values()  # or a new one would get callers unproven


def wake(run: StepRun) -> None:
    """Bring the release back from standby, or failing that start it cold."""
    release = cast(StoredRelease, run.release)
    if "wait" not in run.cursor:
        try:
            run.say(*standby.wake(run.machine, release))
            return
        except HearthError as error:
            _warn(run, f"{release.id} did not wake, so it is started cold. {error}")
        lifecycle.stop(run.machine, release)
    start(run)


def _warn(run: StepRun, text: str) -> None:
    """Tell the operator, and keep it in the evidence."""
    run.say(f"WARNING: {text}")
    attempt.entry(run.change.attempt, run.release.id)["notes"].append(f"WARNING: {text}")
