"""Opening a rollback: see that the generation which history.py names can start, take the host, commit, and restore."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.past import Destination
from ...model.plan import releases_with
from ...model.protocol import Caller, CheckRollback, Rollback, RollbackOpened, Wish
from ...model.release import is_follower
from ..actions.finish import brought_back
from ..change.attempt import close_abandoned, new_attempt
from ..change.interruption import note_interruption, since_interruption
from ..change.lease import load_change, save_change, seize, take_over
from ..change.liveness import is_hung
from ..change.loading import last_loaded
from ..change.model import GUARD, Change
from ..change.planning import plan_change
from ..change.rollback_mark import leave_mark
from ..change.snapshot import Snapshot
from ..change.start_checks import edited_builds, problems_starting
from ..generation import history, past
from ..generation.state import Generation, load_state, save_state, started
from ..release.store import load_releases
from ..reports.preview import preview
from .restore import open_restore

HUNG_TARGET = 16  # seconds of silence after which a release that is still loaded is started anew
_GOING_BACK = ("rollback", "restore")  # any other change is one to take back


def rollback(machine: Machine, caller: Caller, request: Rollback) -> RollbackOpened:
    if caller.check_mode:
        return _dry_run(machine, caller, request)
    before = load_state(machine).committed
    with rolling_back(machine, caller, request) as (change, why):
        moved = change.target["number"] != before or len(change.steps) > 1
        restored = brought_back(machine, change)
    return RollbackOpened(changed=moved, lines=[why], steps=change.upcoming(), restored=restored, diff=[])


def check(machine: Machine, caller: Caller, request: CheckRollback) -> Destination:
    target = _decide(machine, caller, request).target
    return past.destination(load_state(machine), target, load_releases(machine))


def _dry_run(machine: Machine, caller: Caller, request: Rollback) -> RollbackOpened:
    target, why = _decide(machine, caller, request)
    snapshot = Snapshot(machine)
    plan = plan_change(snapshot, "rollback", target, target)
    lines = [why]
    if not plan.idle:
        for step in plan.steps:
            lines.append(f"  {step.title}")
    effects, diff = preview(snapshot, plan, target)
    return RollbackOpened(changed=not plan.idle, lines=lines + effects, steps=[], restored=[], diff=[diff])


@contextmanager
def rolling_back(machine: Machine, caller: Caller, request: Rollback) -> Iterator[tuple[Change, str]]:
    """Hold the lock, with the rollback open. One that is refused has disturbed nobody.

    The commit comes first, so that whatever interrupts the steps, the host goes on.
    """

    def refuse_or_mark() -> None:
        _decide(machine, caller, request)
        _mark(machine, caller)

    # A rollout that undoes itself is no emergency, and must not get in the way of one.
    lock = take_over(machine, caller.run) if request.undoing else seize(machine, refuse_or_mark)
    with lock as replaced:  # pylint: disable=contextmanager-generator-missing-cleanup
        state = load_state(machine)
        target, why = _decide(machine, caller, request)
        if not request.undoing:
            _mark(machine, caller)
        leaving = None
        if target != state.current:
            leaving = state.committed
            target = state.signed(target, request.made_by)
            history.commit_rollback(state, target, request.service)
            save_state(machine, state, use_reserve=True)
        note_interruption(machine)
        if replaced:
            close_abandoned(machine, replaced.attempt, _ended_by(caller))
        record = new_attempt(machine, "rollback", caller, target, leaving, load_releases(machine))
        yield _without_hung_targets(machine, open_restore(machine, caller.run, "rollback", record)), why


def halt(machine: Machine, caller: Caller) -> None:
    """End an open promotion. The guard takes it back, until this host's turn in the rollback comes."""
    change = load_change(machine)
    committed = load_state(machine).current
    leave_mark(machine, caller.run, None)
    if change and _is_promoting(change) and not problems_starting(machine, committed, committed, change):
        _mark(machine, caller)
        with seize(machine, lambda: None) as replaced:
            if replaced and _is_promoting(replaced):
                replaced.attempt["error"] = replaced.attempt["error"] or _ended_by(caller)
                save_change(machine, replaced, -1)


def _is_promoting(change: Change) -> bool:
    return change.kind not in _GOING_BACK and not change.pending


def _ended_by(caller: Caller) -> str:
    return f"A rollback ({caller.run}) ended it."


def _mark(machine: Machine, caller: Caller) -> None:
    change = load_change(machine)
    leave_mark(machine, caller.run, change.run if change and change.run != GUARD else None)


def _to_take_back(change: Change) -> str | None:
    return change.comparison if change.attempt["kind"] in _GOING_BACK else change.attempt["run"]


def _decide(machine: Machine, caller: Caller, asked: Wish) -> history.Decision:
    change, state = load_change(machine), load_state(machine)
    promoting = _to_take_back(change) if change else None
    try:
        releases = load_releases(machine)
        now = machine.clock.time()
        ago = since_interruption(machine, state)
        decision = history.rollback_target(state, releases, asked, promoting, caller.run, now, ago)
    except history.NoWayBack:
        if not machine.jobs_running():
            raise
        why = f"Generation {state.committed} has nothing before it, and stays. The run that prepares another is ended."
        decision = history.Decision(state.current, why)
    _require_startable(machine, decision.target, state.current, change)
    return _minding_edits(machine, decision, asked, is_move=decision.target != state.current)


def _minding_edits(machine: Machine, decision: history.Decision, asked: Wish, is_move: bool) -> history.Decision:
    """Refuse a way back whose build is edited, or warn of it if a person has named the generation.

    An edit may keep an engine from starting, so nothing that serves is given up for one unasked.
    """
    releases, target = load_releases(machine), decision.target
    wanted = [releases[each["release"]] for each in started(target).values() if each["release"] in releases]
    edited = "; ".join(edited_builds(machine, [each for each in wanted if not machine.servers.inspect(each).occupies]))
    if not edited:
        return decision
    if is_move and asked.to is None and not asked.undoing:
        raise HearthError(
            f"The way back would run code that was never proven, so nothing was changed: {edited}.\n"
            "A rollback uses no network, and cannot make a build again. site.yml can, with the inventory to go back "
            "to. To start the edited code instead, name its generation, which status.yml lists: "
            "-e promote_rollback_to=N, or on the host systemctl start hearth-rollback@N."
        )
    return history.Decision(target, f"{decision.why}\nWARNING: {edited}. Only site.yml can make it again.")


def _require_startable(machine: Machine, target: Generation, committed: Generation, change: Change | None) -> None:
    problems = problems_starting(machine, target, committed, change)
    if problems:
        raise HearthError(
            f"Generation {target['number']} cannot be started, so nothing was changed. {' '.join(problems)}\n"
            "Mend that and run again, name another generation with -e promote_rollback_to=N or one service with "
            "-e promote_rollback_service=NAME, or run site.yml with an inventory that works."
        )


def _without_hung_targets(machine: Machine, change: Change) -> Change:
    """Plan again if a release to go back to is still loaded, and has hung meanwhile."""
    snapshot = Snapshot(machine)
    hung = {}  # release -> its service
    for name in releases_with(change.steps, "prove_routed"):
        release = snapshot.stored.get(name)
        if release is None or is_follower(release) or snapshot.state_of(name) != "running":
            continue
        has_loaded = last_loaded(machine, name) == snapshot.servers[name].invocation  # or it is left to finish
        with suppress(HearthError):  # its own steps say so
            if has_loaded and is_hung(machine, release, HUNG_TARGET):
                hung[name] = release.service
        save_change(machine, change)
    if hung:
        change = open_restore(machine, change.run, "rollback", change.attempt, restart=list(hung.values()))
        change.steps = [replace(step, hung=step.release in hung) for step in change.steps]
        save_change(machine, change)
    return change
