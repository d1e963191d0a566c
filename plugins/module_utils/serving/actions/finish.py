"""The ends of a change: committed, or held for approval."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Report
from ...model.release import AdoptedServer, Release, StoredRelease
from ..change import attempt
from ..change.interruption import note_interruption
from ..change.lease import clear_change, save_change
from ..change.loading import last_loaded
from ..change.model import GUARD, Change
from ..change.retries import load_trouble, note_end
from ..change.routing import current_routes
from ..change.takeover import cut_off
from ..change.weights import NotProven, other_weights
from ..generation import history
from ..generation.ledger import Ledger
from ..generation.state import load_state, save_state, started
from ..release.folders import edited_folders
from . import lifecycle


def commit(machine: Machine, change: Change, releases: Mapping[str, Release]) -> Report:
    target = change.target
    try:
        _settle_port(machine, change, releases)
    except (HearthError, OSError) as error:
        if not change.restoring:
            raise
        change.failed.setdefault("router", str(error))
    if not change.restoring:
        _require_sound(machine, change, releases)
        state = load_state(machine)
        Ledger(machine, state, releases).save(target)
        if target != state.current:
            history.commit_promotion(state, target)
            save_state(machine, state)
    if change.attempt["kind"] == "promotion":
        _close_promotion(machine, change)
    live = {name: releases.get(member["release"]) for name, member in target["services"].items()}
    units = {name: release.unit for name, release in live.items() if isinstance(release, StoredRelease)}
    machine.servers.name_units(machine.layout, units)
    unproven = _unproven(machine, change, releases)
    if unproven and not change.attempt["error"]:
        change.attempt["error"] = "\n".join(unproven)
    succeeded = change.kind == change.attempt["kind"] and not change.failed and not unproven
    before = load_trouble(machine)
    repeats = bool(change.run == GUARD and change.failed and before and before.is_old_news)
    compared = change.attempt["kind"] == "comparison" and not change.attempt["error"]
    report = attempt.publish(
        machine, change.attempt, "committed" if succeeded else "finished" if compared else "failed", keep=not repeats
    )
    attempt.publish_metrics(machine, change.attempt)
    trouble = note_end(machine, change)
    clear_change(machine)
    if trouble:
        raise HearthError("\n".join([*unproven, trouble.message]))
    if unproven:
        advice = (
            "What to do: Put the folder back as it was, with its files' times, or keep what is there now. "
            "Then run site.yml, which proves it. A rollback needs each model in a folder of its own."
        )
        serving = f"Generation {target['number']} is back and keeps serving, but with other weights than were proven."
        evidence = [f"Evidence: {report['evidence']}"] if report["evidence"] else []
        raise NotProven("\n".join([serving, *unproven, *evidence, advice]))
    return report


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
    """Where our services need it, the router takes its port from an adopted server that has left or has failed."""
    port, wanted = machine.router.lent_port(machine.layout), {it["release"] for it in started(change.target).values()}
    owners = [each for each in releases.values() if isinstance(each, AdoptedServer) and each.port == port]
    if failed := [each for each in owners if each.id in change.failed]:
        if any(owner and owner not in change.failed for owner in current_routes(machine).values()):
            lifecycle.stop(machine, failed[0], hurry=True)
            change.invocations.pop(failed[0].id, None)  # or the guard would think that a person stopped it
    elif port and cut_off(change.target, releases) and not any(each.id in wanted for each in owners):
        machine.router.take_port(machine.layout)


def _close_promotion(machine: Machine, change: Change) -> None:
    """Its own run has brought it to an end, so the next rollback is not about it, unless something is still down."""
    state = load_state(machine)
    if change.failed:
        note_interruption(machine)
    elif state.unfinished:
        state.unfinished = None
        with suppress(OSError):
            save_state(machine, state, use_reserve=True)


def _require_sound(machine: Machine, change: Change, releases: Mapping[str, Release]) -> None:
    for member in started(change.target).values():
        release = releases[member["release"]]
        invocation = change.invocations.get(release.id) or machine.servers.inspect(release).invocation
        lifecycle.require_same_process(machine, release, invocation, "after its gates")
    held = machine.cards.occupied(change.idle_gpus, machine.config.ignore) if change.idle_gpus else []
    if held:
        raise HearthError(f"A GPU in sglang_idle_gpus is not empty: {' '.join(held)}")


def hold_for_approval(machine: Machine, change: Change) -> Report:
    change.pending = True
    change.done += 1
    report = attempt.publish(machine, change.attempt, "pending")
    save_change(machine, change, change.approval_expiry)
    return report
