"""Opening the restart of one service: a restore of the committed generation in which its process must be new."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Caller, Opened, ReadRestartable, Restart, Restartable
from ...model.release import StoredRelease
from ...serving.change.lease import busy, load_change, take_over
from ...serving.change.planning import plan_change
from ...serving.change.snapshot import Snapshot
from ...serving.change.start_checks import edited_builds, problems_restarting
from ...serving.generation.state import load_state, started
from ...serving.opening.restore import open_restore
from ...serving.release.folders import edited_folders
from ...serving.release.store import load_releases, observed
from ...serving.reports.overview import overview
from ..guard.recovery import stopped_by_hand


def restartable(machine: Machine, caller: Caller, request: ReadRestartable) -> Restartable:
    services = dict.fromkeys(started(load_state(machine).current), "")
    for name in services:
        try:
            _check(machine, name)
        except HearthError as error:
            services[name] = str(error)
    return Restartable(services=services, overview=overview(machine))


def restart(machine: Machine, caller: Caller, request: Restart) -> Opened:
    name = request.service
    if caller.check_mode:
        notice, stay_stopped = _check(machine, name)
        current = load_state(machine).current
        plan = plan_change(Snapshot(machine), "restore", current, current, restart=[name], stay_stopped=stay_stopped)
        return Opened(changed=True, lines=[notice, *(f"  {step.title}" for step in plan.steps)], steps=[])
    _check(machine, name)  # so that one that is refused interrupts nobody
    with take_over(machine, caller.run):
        notice, stay_stopped = _check(machine, name)
        change = open_restore(machine, caller.run, restart=[name], stay_stopped=stay_stopped)
    return Opened(changed=True, lines=[notice], steps=change.upcoming())


def _check(machine: Machine, name: str) -> tuple[str, list[str]]:
    """What to tell the operator, and the other releases that a person stopped."""
    change, current = load_change(machine), load_state(machine).current
    if change and change.pending:
        raise HearthError(f"Change {change.run} is waiting for approval. Approve or refuse it first.")
    if change and change.kind != "restore":
        raise busy(change)
    member = started(current).get(name)
    if member is None:
        raise HearthError(f"Generation {current['number']} does not run '{name}'. site.yml starts a service.")
    if problems := problems_restarting(machine, name, member):
        raise HearthError(f"{name} could not be started again, so it was left as it is. {' '.join(problems)}")
    release = load_releases(machine)[member["release"]]
    if isinstance(release, StoredRelease) and (edited := edited_folders(machine, release)):
        raise HearthError(
            f"A restart would load other weights, so {name} was left as it is: {'; '.join(edited)}. "
            "Run site.yml, which proves what is there now."
        )
    if edited := edited_builds(machine, [release]):
        raise HearthError(
            f"A restart would load other code, so {name} was left as it is: {edited[0]}. "
            "Run site.yml, which makes the build again."
        )
    stay_stopped = stopped_by_hand(machine)
    if stay_stopped is None:
        raise HearthError("An engine is stopping on this host. Run this again when it has ended.")
    seconds = observed(machine, member["release"]).get("start_seconds")
    length = f"for about {seconds:.0f} s" if seconds else "until it has loaded"
    notice = f"OUTAGE: {', '.join(member['aliases']) or name} will be down {length}, once its requests have finished."
    return notice, [each for each in stay_stopped if each != member["release"]]
