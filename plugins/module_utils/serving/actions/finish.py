"""The ends of a change: committed, or held for approval."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ...base.errors import HearthError
from ...model.attempt import Outcome
from ...model.machine import Machine
from ...model.protocol import Report
from ...model.release import AdoptedServer, Release, StoredRelease
from ..change import attempt, monitoring
from ..change.interruption import note_interruption
from ..change.lease import clear_change, save_change
from ..change.loading import last_loaded
from ..change.model import GUARD, Change
from ..change.retries import load_retry, note_end
from ..change.router_port import cut_off
from ..change.routing import current_routes
from ..change.weights import NotProven, other_weights
from ..generation import history
from ..generation.ledger import Ledger
from ..generation.state import Generation, load_state, save_state, started
from ..release.folders import edited_folders
from . import lifecycle


def commit(machine: Machine, change: Change, releases: Mapping[str, Release]) -> Report:
    """End the change: store a promotion's generation, file the evidence, and raise whatever a restore left undone."""
    try:
        _settle_port(machine, change, releases)
    except (HearthError, OSError) as error:
        if not change.restoring:
            raise
        change.failed.setdefault("router", str(error))
    if not change.restoring:
        _require_sound(machine, change, releases)
        _store_generation(machine, change, releases)
    if change.attempt["kind"] == "promotion":
        _close_promotion(machine, change)
    name_units(machine, change.target, releases)
    unproven = _unproven(machine, change, releases)
    if unproven and not change.attempt["error"]:
        change.attempt["error"] = "\n".join(unproven)
    outcome = _outcome(change, is_proven=not unproven)
    report = attempt.publish(machine, change.attempt, outcome, keep=not _repeats_a_failure(machine, change))
    # The gates of a change that was given up judged other releases, or asked other things of these.
    judged = change.attempt["services"] if outcome == "committed" else []
    monitoring.publish(machine, load_state(machine).current, judged)
    retry = note_end(machine, change)
    clear_change(machine)
    if retry:
        raise HearthError("\n".join([*unproven, retry.message]))
    if unproven:
        raise _not_proven(change, unproven, report)
    return report


def _store_generation(machine: Machine, change: Change, releases: Mapping[str, Release]) -> None:
    state = load_state(machine)
    Ledger(machine, state, releases).save(change.target)
    if change.target != state.current:
        history.commit_promotion(state, change.target)
        save_state(machine, state)


def name_units(machine: Machine, generation: Generation, releases: Mapping[str, Release]) -> None:
    units = {}
    for service, member in generation["services"].items():
        release = releases.get(member["release"])
        if isinstance(release, StoredRelease):
            units[service] = release.unit
    machine.servers.name_units(machine.layout, units)


def _outcome(change: Change, is_proven: bool) -> Outcome:
    """How the attempt ended. A restore carries on the attempt of the change that it follows."""
    if change.kind == change.attempt["kind"] and not change.failed and is_proven:
        return "committed"
    if change.attempt["kind"] == "comparison" and not change.attempt["error"]:
        return "finished"
    return "failed"


def _repeats_a_failure(machine: Machine, change: Change) -> bool:
    """Whether the guard has failed once more at what it has long been trying."""
    before = load_retry(machine)
    return bool(change.run == GUARD and change.failed and before and before.is_at_longest_pause)


def _not_proven(change: Change, unproven: list[str], report: Report) -> NotProven:
    number = change.target["number"]
    lines = [f"Generation {number} is back and keeps serving, but with other weights than were proven.", *unproven]
    if report["evidence"]:
        lines.append(f"Evidence: {report['evidence']}")
    lines.append(
        "What to do: Put the folder back as it was, with its files' times, or keep what is there now. "
        "Then run site.yml, which proves it. A rollback needs each model in a folder of its own."
    )
    return NotProven("\n".join(lines))


def brought_back(machine: Machine, change: Change) -> list[str]:
    """The services that a restore or a rollback answers for. A second rollback answers for the first's too."""
    touched = {step.release for step in change.steps}
    earlier = load_state(machine).rolled_back_services if change.kind == "rollback" else []
    return [name for name, it in started(change.target).items() if it["release"] in touched or name in earlier]


def _unproven(machine: Machine, change: Change, releases: Mapping[str, Release]) -> list[str]:
    if not change.restoring:
        return []
    found = []
    for service in brought_back(machine, change):
        name = change.target["services"][service]["release"]
        release = releases.get(name)
        if isinstance(release, StoredRelease) and name not in change.failed:
            invocation = machine.servers.inspect(release).invocation
            if last_loaded(machine, name) == invocation:
                found += other_weights(machine, name, invocation)
            else:  # nobody saw it load, as with a later rank
                found += edited_folders(machine, release)
    return [f"NOT PROVEN: {text}, and the engine has loaded that." for text in found]


def _settle_port(machine: Machine, change: Change, releases: Mapping[str, Release]) -> None:
    """Give the router its port back from an adopted server that has left or failed, if our services need it."""
    port = machine.router.lent_port(machine.layout)
    wanted = {member["release"] for member in started(change.target).values()}
    borrowers = [each for each in releases.values() if isinstance(each, AdoptedServer) and each.port == port]
    for server in borrowers:
        if server.id in change.failed:
            serving = set(current_routes(machine).values()) - {None, *change.failed}
            if serving:
                lifecycle.stop(machine, server, hurry=True)
                change.invocations.pop(server.id, None)  # or the guard would think that a person stopped it
            return
    if port and cut_off(change.target, releases) and not any(each.id in wanted for each in borrowers):
        machine.router.take_port(machine.layout)


def _close_promotion(machine: Machine, change: Change) -> None:
    """Forget the promotion, so that the next rollback is not about it, unless something is still down."""
    state = load_state(machine)
    if change.failed:
        note_interruption(machine)
    elif state.unfinished:
        state.unfinished = None
        with suppress(OSError):
            save_state(machine, state, use_reserve=True)


def _require_sound(machine: Machine, change: Change, releases: Mapping[str, Release]) -> None:
    """Fail unless each proven process still runs, and the cards that must be idle are."""
    for member in started(change.target).values():
        release = releases[member["release"]]
        invocation = change.invocations.get(release.id) or machine.servers.inspect(release).invocation
        lifecycle.require_same_process(machine, release, invocation, "after its gates")
    if change.idle_gpus:
        held = machine.cards.occupied(change.idle_gpus, machine.config.ignore)
        if held:
            raise HearthError(f"A GPU in sglang_idle_gpus is not empty: {' '.join(held)}")


def hold_for_approval(machine: Machine, change: Change) -> Report:
    change.pending = True
    change.done += 1
    report = attempt.publish(machine, change.attempt, "pending")
    monitoring.publish(machine, change.target, change.attempt["services"])
    save_change(machine, change, change.approval_expiry)
    return report
