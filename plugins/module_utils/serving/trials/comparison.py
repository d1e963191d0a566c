"""Opening a comparison: a change whose target is the committed generation, so that any end of it is a restore."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.comparison import Result
from ...model.machine import Machine
from ...model.protocol import Caller, Compare, Opened
from ...model.release import StoredRelease, is_trial
from ..actions.execute import run_to_end
from ..actions.trial import discard
from ..change import attempt
from ..change import results as store
from ..change.lease import save_change, take_over
from ..change.model import Change
from ..change.planning import why_unstartable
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
        releases = render_all(machine, schedule.proposal, [each.candidate for each in schedule.todo])
        store_all(machine, releases)
        _write_down(machine, caller.run, schedule, {release.id: release for release in releases})
        record = attempt.new_attempt(machine, "comparison", caller, schedule.committed, None, {})
        change = Change(caller.run, "comparison", schedule.committed, schedule.steps, record)
        save_change(machine, change)
    return Opened(changed=bool(change.steps), lines=[], steps=change.upcoming())


def require_nothing_pending(change: Change | None) -> None:
    if change and change.pending:
        raise HearthError(f"Change {change.run} is waiting for approval. Approve it or roll it back, and then compare.")


def _clear_earlier(machine: Machine) -> None:
    """What an interruption left of trials, whole or half removed."""
    releases = load_releases(machine)
    for name in release_ids(machine):
        release = releases.get(name)
        if isinstance(release, StoredRelease) and is_trial(release):
            discard(machine, release)
        elif release is None and name.endswith("-trial"):  # its record is gone, and its name is all that is left
            remove_release(machine, name)


def _require_ready(machine: Machine, schedule: Schedule) -> None:
    proposal, problems = schedule.proposal, schedule.objections()
    if not machine.is_set_up(proposal.inventory["agent"]):
        problems.append("The guard is missing or out of date. Run the role sglang_service first.")
    for trial, candidate in schedule.todo:
        mistakes = [each["message"] for each in proposal.mistakes(candidate) if each["level"] == "error"]
        problems += [f"variant {trial['name']}: {text}" for text in (*mistakes, *proposal.unprepared(candidate))]
    leaving = {step.release for step in schedule.steps}
    members = {name: each for name, each in started(schedule.committed).items() if each["release"] in leaving}
    problems += [
        f"There would be no way back: {text}" for text in why_unstartable(machine, members, proposal.snapshot.releases)
    ]
    if problems:
        raise HearthError("Nothing that serves was touched.\n" + "\n".join(f"- {text}" for text in problems))


def _write_down(machine: Machine, run: str, schedule: Schedule, releases: dict[str, StoredRelease]) -> None:
    results, cards = {}, {gpu["uuid"]: gpu for gpu in schedule.facts["gpus"]}
    for trial, candidate in schedule.entries:
        if trial["key"] in schedule.kept:
            results[trial["key"]] = schedule.kept[trial["key"]]
            results[trial["key"]]["resumed"] = True
            continue
        own = [cards[uuid] for uuid in candidate.identity.gpus if uuid in cards]
        results[trial["key"]] = Result(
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
            rounds={},
        )
    store.save_results(machine, store.Results(run=run, reported=False, trials=results))
    trials = {trial["release"]: trial for trial, _candidate in schedule.todo}
    store.save_order(machine, store.Order(load=schedule.request.load, trials=trials))
