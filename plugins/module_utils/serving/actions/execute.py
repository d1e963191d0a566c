"""Carry out the next step of a change. The same code serves Ansible's tasks and the guard."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from ...base.errors import HearthError
from ...base.system.secrets import scrub
from ...model.machine import Machine
from ...model.protocol import Caller, DoStep, Renew, Report, Stepped
from ...model.release import Release, StoredRelease, is_trial
from ...sglang.resolved.comparison import compare
from ..change import attempt, draining, loading, prove
from ..change.lease import continuing, load_change, pending_notice, save_change
from ..change.model import GUARD, Change, ChangeStep, Cursor
from ..change.routing import awaited, current_routes, hold, reroute
from ..generation.ledger import Ledger
from ..generation.state import Member, load_state
from ..release.folders import edited_folders
from ..release.sleepers import Rest
from ..release.store import load_releases, note_observed, observed
from ..reports import progress
from ..reports.overview import overview
from . import failure, finish, lifecycle, read_ahead, standby, together
from .trial import TrialStep

REPORT_EVERY = 20  # seconds after which a long step pauses, so that the operator hears from it


def do_step(machine: Machine, caller: Caller, request: DoStep) -> Stepped:
    """For a controller's run, if that run still holds the lease."""
    with continuing(machine, caller.run) as change:
        if request.index != change.done:
            raise HearthError(f"Step {request.index} of change {caller.run} is out of turn. Run the playbook again.")
        stepped = advance(machine, change)
    return {**stepped, "overview": overview(machine)} if stepped["report"] else stepped


def renew(machine: Machine, caller: Caller, request: Renew) -> None:
    with continuing(machine, caller.run) as change:
        releases = load_releases(machine)
        try:
            for name, invocation in () if change.restoring else change.invocations.items():
                lifecycle.require_same_process(machine, releases[name], invocation, "while waiting for the other hosts")
        except HearthError as error:
            raise HearthError(_record_failure(machine, change, releases[name], error)) from error
        finally:
            save_change(machine, change)


def run_to_end(machine: Machine, change: Change) -> Report:
    """Do every step here on the host. The caller holds the lock."""
    while True:
        if not change.cursor:
            machine.log(change.steps[change.done].title)
        stepped = advance(machine, change)
        if stepped["report"]:
            return stepped["report"]
        for line in stepped["lines"]:
            machine.log(f"  {line}")


def advance(machine: Machine, change: Change) -> Stepped:
    """Do the next step, or with `more` in the result a part of it. The caller holds the lock."""
    step = change.steps[change.done]
    proving = step.action in ("prove", "prove_routed")
    result = Stepped(changed=not proving, lines=[], more=False, report=None, overview=None, pending=None)
    save_change(machine, change)
    releases, began = load_releases(machine), change.cursor.setdefault("timer", machine.clock.monotonic())
    change.cursor.setdefault("began", machine.clock.time())
    doer = _Doer(machine, change, releases)
    try:
        hold(machine, awaited(machine, change))
        if step.action == "commit":
            return {**result, "report": finish.commit(machine, change, releases)}
        if step.action == "approve":
            report = finish.hold_for_approval(machine, change)
            return {**result, "report": report, "pending": pending_notice(machine, change)}
        lines = doer.do(step)
    except (HearthError, OSError) as error:
        cause = _record_failure(machine, change, releases.get(step.release or ""), error)
        if not change.restoring or step.action == "commit":
            if load_change(machine):
                save_change(machine, change)
            raise HearthError(cause) from error
        change.failed.setdefault(step.release or "router", cause)
        lines = [_failed_line(change, cause)]
    if not doer.paused:
        change.attempt["steps"].append({"title": step.title, "seconds": round(machine.clock.monotonic() - began, 2)})
        change.done, change.cursor = change.done + 1 + len(change.covered_by(change.done)), {}
    save_change(machine, change)
    if proving:
        attempt.keep_unfinished(machine, change.attempt)
    return {**result, "lines": lines, "more": doer.paused}


def _record_failure(machine: Machine, change: Change, release: Release | None, error: Exception) -> str:
    """Keep the change's first failure as evidence. Returns the cause, with what the release's log says about it."""
    cause = scrub(str(error), attempt.secrets_of(machine, load_releases(machine)))
    log = machine.servers.log(release, 30, machine.servers.inspect(release).started - 600) if release else []
    if change.attempt["error"] is None:
        change.attempt.update({"error": cause, "journal": log})
    if release is None:
        return cause
    crashed = isinstance(error, (lifecycle.Crashed, loading.Stuck))  # perhaps in an earlier step than this one
    since = change.attempt["started"] if crashed else change.cursor.get("began", change.attempt["started"])
    return "\n".join([cause, *failure.explain(machine, release, error, since, advise=not change.restoring)])


def _failed_line(change: Change, cause: str) -> str:
    """A restore goes on after a failure, and its last step raises every cause. The guard's journal gets it at once."""
    return f"FAILED: {cause}" if change.run == GUARD else "FAILED. The other steps go on, and the reason comes last."


class _Doer:
    """One method for each action. Each returns lines for the operator."""

    def __init__(self, machine: Machine, change: Change, releases: dict[str, Release], company: int = 1) -> None:
        self.machine, self.change, self.releases, self.company = machine, change, releases, company
        self.paused = False

    def do(self, step: ChangeStep) -> list[str]:
        if step.release in self.change.failed:
            return ["Not done, because an earlier step of this release failed."]
        if step.routes or step.drop:
            reroute(self.machine, step, self.releases, awaited(self.machine, self.change))
        if step.action == "read":
            return self.read()
        if step.action == "together":
            lines, self.paused = together.bring_in(self.machine, self.change, self.releases, self.in_turn, REPORT_EVERY)
            return lines
        if step.action == "route" or step.release is None:
            return []
        release = self.releases[step.release]
        if self.change.kind == "comparison" and is_trial(release):
            trial = TrialStep(self.machine, self.change, cast(StoredRelease, release), REPORT_EVERY)
            lines, self.paused = trial.do(step.action), trial.paused
            return lines
        if step.action == "start":
            return self.clear_the_way(release) + self.start(release)
        if step.action == "wake":
            return self.wake(cast(StoredRelease, release))
        if step.action in ("prove", "prove_routed"):
            return self.prove(release, "direct" if step.action == "prove" else "routed")
        if self.change.failed and release.id in current_routes(self.machine).values():
            return [f"{release.id} keeps running, because its replacement failed."]
        if step.action == "stop":
            return self.stop(release, step.retiring, step.hung)
        if step.rest:
            return self.rest(cast(StoredRelease, release), step.rest, step.retiring)
        if self.change.restoring and self.machine.config.read_ahead and self.is_ahead("start"):
            read_ahead.begin(self.machine, self.change, self.releases)  # a restore does not wait for it
        return [] if step.hung else self.drain(release)

    def in_turn(self, step: ChangeStep, cursor: Cursor) -> tuple[list[str], bool]:
        """A step of one of the releases that start together. It shares all of the change but the cursor."""
        machine, change, name = self.machine, self.change, step.release or ""
        doer = _Doer(machine, replace(change, cursor=cursor), self.releases, len(change.steps[change.done].together))
        try:
            return doer.do(step), doer.paused
        except (HearthError, OSError) as error:
            change.failed[name] = _record_failure(machine, change, self.releases.get(name), error)
            hold(machine, awaited(machine, change))
            return [_failed_line(change, change.failed[name])], False

    def is_ahead(self, action: str) -> bool:
        return any(step.action == action for step in self.change.steps[self.change.done + 1 :])

    def clear_the_way(self, release: Release) -> list[str]:
        """Once, before its process starts."""
        machine = self.machine
        if "wait" in self.change.cursor or machine.servers.inspect(release).occupies:
            return []
        if not isinstance(release, StoredRelease):
            return []
        edited = [f"WARNING: {text}. The engine loads what is there now." for text in edited_folders(machine, release)]
        if edited:
            attempt.entry(self.change.attempt, release.id)["notes"] += edited
        return edited + machine.builds.mend(machine.layout, release.engine["build"])

    def read(self) -> list[str]:
        cursor = self.change.cursor
        lines = [] if cursor.get("reading") else read_ahead.begin(self.machine, self.change, self.releases)
        cursor["reading"], self.paused = True, not read_ahead.ends_within(self.machine, REPORT_EVERY)
        return lines or (["Still reading."] if self.paused else [])

    def rest(self, release: StoredRelease, how: Rest, retiring: bool) -> list[str]:
        try:
            return standby.rest(self.machine, release, how)
        except HearthError as error:
            warning = f"WARNING: {release.id} is stopped instead, so a rollback starts it cold. {error}"
            return [warning, *self.stop(release, retiring)]

    def wake(self, release: StoredRelease) -> list[str]:
        lines = []
        if "wait" not in self.change.cursor:
            try:
                return standby.wake(self.machine, release)
            except HearthError as error:
                lines = [f"WARNING: {release.id} did not wake, so it is started cold. {error}"]
                attempt.entry(self.change.attempt, release.id)["notes"] += lines
            lifecycle.stop(self.machine, release)
        return lines + self.clear_the_way(release) + self.start(release)

    def start(self, release: Release) -> list[str]:
        machine, change, cursor, alone = self.machine, self.change, self.change.cursor, self.company == 1
        if "wait" not in cursor:
            cursor["wait"] = lifecycle.start(machine, release, change.restoring, self.company)
        wait = cursor["wait"]
        change.invocations[release.id] = wait["invocation"]
        try:
            self.paused = not lifecycle.wait_until_ready(machine, release, wait, REPORT_EVERY if alone else 0)
        except (loading.Stuck, lifecycle.Crashed) as error:
            if release.cluster or (wait["fresh"] and not change.restoring):  # a rank may be waiting for the others
                raise
            if isinstance(error, lifecycle.Crashed) and change.restoring:  # a promotion may have mended the cause
                raise
            if release.id in current_routes(machine).values():  # a new process would get callers before its proof
                raise
            del change.invocations[release.id], cursor["wait"]
            lifecycle.stop(machine, release, kill=True)  # or the next try would wait for the same process
            if wait["fresh"]:
                raise
            self.paused = True
            return [f"{error} It was running before this change, and is started anew."]
        return [progress.report(machine, release, wait)] if self.paused and alone else []

    def drain(self, release: Release) -> list[str]:
        change = self.change
        left = draining.drain(self.machine, release, change.kind)
        if left and change.restoring:  # it would wait for them again as it stops
            change.steps = [
                replace(step, hung=True) if (step.action, step.release) == ("stop", release.id) else step
                for step in change.steps
            ]
        return [left] if left else []

    def stop(self, release: Release, retiring: bool, hung: bool = False) -> list[str]:
        try:
            lifecycle.stop(self.machine, release, kill=hung or self.is_ahead("wake"), hurry=self.change.restoring)
        except HearthError as error:
            if not retiring and not self.change.restoring:
                raise
            return [f"WARNING: {error}"]  # no reason to give up what works, or a restore
        return []

    def prove(self, release: Release, stage: prove.Stage) -> list[str]:
        machine, change = self.machine, self.change
        member = change.target["services"][release.service]
        invocation = change.invocations.setdefault(release.id, machine.servers.inspect(release).invocation)
        entry = attempt.entry(change.attempt, release.id) if change.kind == change.attempt["kind"] else {}
        lines: list[str] = []
        done, pause_at = change.cursor.get("checks", 0), machine.clock.monotonic() + REPORT_EVERY
        if stage == "routed":
            machine.router.ensure_running(machine.layout)
        if change.restoring or not isinstance(release, StoredRelease):
            checks = prove.liveness(machine, release, member, stage)
        else:
            state = load_state(machine)
            committed = state.current
            if stage == "direct" and not done:
                machine.engines.warm_up(prove.direct_target(machine, release), machine.config.stall_timeout)
                lifecycle.require_same_process(machine, release, invocation, "on its first requests")
                lines += self.check_resolved(release, member, committed["services"].get(release.service), entry)
            records = Ledger(machine, state, self.releases).baselines(committed, release.service, member)
            checks = prove.gates(machine, release, member, stage, records, change.attempt.get("accept_slower"))
        for number, check in enumerate(checks[done:], done):
            if number > done and machine.clock.monotonic() > pause_at:
                change.cursor["checks"], self.paused = number, True
                break
            result = check()
            entry.get("gates", []).append(result)
            lifecycle.require_same_process(machine, release, invocation, f"during the {result['gate']} gate")
            if prove.blocks(result):
                change.failed_gates.append(release.id)
                raise failure.failed_gate(release, stage, result["gate"], result["msg"])
            if result["gate"] == "speed" and stage == "direct":
                prove.note_speed(machine, release, result, change.attempt.get("accept_slower"))
            if result["status"] != "not_applicable":  # those are listed at the end, with their reasons
                lines += result["msg"].splitlines()
        return lines

    def check_resolved(
        self, release: StoredRelease, member: Member, before: Member | None, entry: dict[str, Any]
    ) -> list[str]:
        """What the engine resolved, beside what was asked and what the committed generation's engine resolved."""
        values = self.machine.engines.resolved(release)
        previous = observed(self.machine, before["release"]).get("resolved") if before else None
        findings = compare(release.args, values, previous, member["resolved"])
        entry["notes"] += [finding["message"] for finding in findings]
        errors = [finding["message"] for finding in findings if finding["level"] == "error"]
        if errors:
            self.change.failed_gates.append(release.id)
            advice = "Correct the service's args, or the values under its `resolved`, and run site.yml again."
            raise failure.Rejected(f"{release.id} did not resolve as required: {' '.join(errors)}", advice)
        note_observed(self.machine, release.id, resolved=values, notes=[finding["message"] for finding in findings])
        return [f"Note: {finding['message']}" for finding in findings]
