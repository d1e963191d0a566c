"""Opening a comparison: a change whose target is the committed generation, so that any end of it is a restore."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.comparison import LIVE, Result
from ...model.findings import errors_in
from ...model.machine import Machine
from ...model.protocol import Caller, Compare, Opened
from ...model.release import StoredRelease, is_trial
from ..actions import lifecycle
from ..actions.execute import run_to_end
from ..actions.subjects import discard
from ..change import attempt, references, trial_records
from ..change.lease import save_change, take_over
from ..change.model import Change
from ..change.start_checks import why_unstartable
from ..generation.state import started
from ..opening.lay_down import render_all, store_all
from ..opening.restore import open_restore
from ..release.store import load_releases, release_ids, remove_release
from .schedule import Schedule


def compare(machine: Machine, caller: Caller, request: Compare) -> Opened:
    with take_over(machine, caller.run) as replaced:
        require_nothing_pending(replaced)
        if replaced:  # whatever it took down must not stay down for the whole of this comparison
            attempt.close_abandoned(machine, replaced.attempt, f"A later run ({caller.run}) replaced it.")
            run_to_end(machine, open_restore(machine, caller.run))
        _clear_earlier(machine)
        schedule = Schedule(machine, caller.run, request)
        _require_ready(machine, schedule)
        lines = _find_reference(machine, schedule)
        releases = render_all(machine, schedule.proposal, [each.candidate for each in schedule.todo])
        store_all(machine, releases)
        _write_down(machine, caller.run, schedule, {release.id: release for release in releases})
        record = attempt.new_attempt(machine, "comparison", caller, schedule.committed, None, {})
        change = Change(caller.run, "comparison", schedule.committed, schedule.steps, record)
        save_change(machine, change)
    return Opened(changed=bool(change.steps), lines=lines, steps=change.upcoming())


def require_nothing_pending(change: Change | None) -> None:
    if change and change.pending:
        raise HearthError(f"Change {change.run} is waiting for approval. Approve it or roll it back, and then compare.")


def _find_reference(machine: Machine, schedule: Schedule) -> list[str]:
    """See that the fidelity gate has the live service's reference, and none of an earlier comparison."""
    if any(trial["name"] == LIVE for trial, _candidate in schedule.todo):
        trial_records.forget_baseline(machine)
    if schedule.member is None:
        return []
    member = schedule.member.copy()
    member["release"], member["gates"] = schedule.entries[0].trial["release"], schedule.service["gates"]
    return references.measure_live(machine, schedule.committed, schedule.service["name"], member)


def _clear_earlier(machine: Machine) -> None:
    """Remove what an interruption left of trials, whole or half removed."""
    releases = load_releases(machine)
    for name in release_ids(machine):
        release = releases.get(name)
        if isinstance(release, StoredRelease) and is_trial(release):
            if machine.servers.inspect(release).state not in ("stopped", "missing"):
                lifecycle.stop(machine, release, kill=True)
            discard(machine, release)
        elif release is None and name.endswith("-trial"):  # its record is gone, and its name is all that is left
            remove_release(machine, name)


def _require_ready(machine: Machine, schedule: Schedule) -> None:
    proposal = schedule.proposal
    problems = schedule.objections()
    if not machine.is_set_up(proposal.inventory["agent"]):
        problems.append("The guard is missing or out of date. Run the role sglang_service first.")
    for trial, candidate in schedule.todo:
        for text in errors_in(proposal.mistakes(candidate)) + proposal.unprepared(candidate):
            problems.append(f"variant {trial['name']}: {text}")
    leaving = {step.release for step in schedule.steps}
    members = {name: each for name, each in started(schedule.committed).items() if each["release"] in leaving}
    for text in why_unstartable(machine, members, proposal.snapshot.releases):
        problems.append(f"There would be no way back: {text}")
    if problems:
        raise HearthError("\n- ".join(["Nothing that serves was touched.", *problems]))


def _write_down(machine: Machine, run: str, schedule: Schedule, releases: dict[str, StoredRelease]) -> None:
    """Store what each trial is to do, and a result for it to fill in."""
    cards = {gpu["uuid"]: gpu for gpu in schedule.facts["gpus"]}
    found = trial_records.Results(run=run, reported=False, trials={})
    order = trial_records.Order(load=schedule.request.load, trials={})
    for trial, candidate in schedule.entries:
        key = trial["key"]
        if key in schedule.kept:
            found["trials"][key] = {**schedule.kept[key], "resumed": True}
            continue
        order["trials"][trial["release"]] = trial
        own = [cards[uuid] for uuid in candidate.identity.gpus if uuid in cards]
        found["trials"][key] = Result(
            name=trial["name"],
            cards=[gpu["name"] for gpu in own],
            gpus=[gpu["index"] for gpu in own],
            bandwidth_limit=releases[trial["release"]].bandwidth_limit,
            ended=None,
            resumed=False,
            failure=None,
            log=[],
            start_seconds=None,
            resolved={},
            notes=[],
            gates=[],
            fidelity={},
            rounds={},
        )
    trial_records.save_results(machine, found)
    trial_records.save_order(machine, order)
