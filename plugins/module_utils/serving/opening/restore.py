"""Making what runs match the committed generation: after a failed promotion, a rollback, a boot or a hang."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Literal

from ...base.errors import HearthError
from ...model.attempt import Attempt
from ...model.machine import Machine
from ...model.plan import Step
from ...model.protocol import Caller, Opened, Restore
from ..change.attempt import new_attempt
from ..change.lease import host_lock, load_change, save_change
from ..change.model import Change
from ..change.planning import plan_change
from ..change.routing import reroute
from ..change.snapshot import Snapshot
from ..generation.state import load_state, routes_of, started
from ..release.store import load_releases, lost_notice


def open_restore(
    machine: Machine,
    run: str,
    kind: Literal["restore", "rollback"] = "restore",
    record: Attempt | None = None,
    spare: Collection[str] = (),
    restart: Collection[str] = (),
    stay_stopped: Collection[str] = (),
) -> Change:
    """Plan the way to the committed generation. `record` is the evidence to continue. The caller holds the lock."""
    with suppress(HearthError):  # the routed proof says so, if it is still down then
        machine.router.ensure_running(machine.layout)
    state, snapshot = load_state(machine), Snapshot(machine)
    target = state.current
    half_adopted = [name for name in snapshot.adopted if not state.has_held(name)]  # and so still their owner's
    unknown = dict.fromkeys(routes_of(target).keys() - snapshot.routes.keys())
    if unknown:  # so that they answer 503, and show as down
        with suppress(HearthError, OSError):
            reroute(machine, Step("withdraw", routes=unknown), {})
            snapshot.routes.update(unknown)
    plan = plan_change(
        snapshot, kind, target, target, spare={*spare, *half_adopted}, restart=restart, stay_stopped=stay_stopped
    )
    if not record:
        record = new_attempt(machine, kind, Caller(run, machine.hostname()), target, None, snapshot.stored)
    change = Change(run, kind, target, plan.steps, record, stay_stopped=list(stay_stopped))
    replaced = load_change(machine)
    if replaced and kind == "restore":
        change.comparison = replaced.run if replaced.kind == "comparison" else replaced.comparison
    for member in started(target).values():
        if member["release"] not in snapshot.stored:
            change.failed[member["release"]] = lost_notice(member["release"])
    save_change(machine, change)
    return change


def restore(machine: Machine, caller: Caller, request: Restore) -> Opened:
    """Open the restore after the run's own comparison, or its promotion that failed or was refused."""
    nothing = Opened(changed=False, lines=[], steps=[])
    change = load_change(machine)
    if not change or change.run != caller.run or change.restoring:
        return nothing
    with host_lock(machine, patience=30):
        change = load_change(machine)
        if not change or change.run != caller.run:
            return nothing
        if change.done < len(change.steps):  # only a comparison comes here after its last step
            change.attempt["error"] = change.attempt["error"] or request.reason
        releases = load_releases(machine)
        spare = [name for name in change.failed_gates if not releases[name].cluster]  # for a person to look at
        way_back = open_restore(machine, caller.run, record=change.attempt, spare=spare)
    return Opened(changed=False, lines=[], steps=way_back.upcoming())
