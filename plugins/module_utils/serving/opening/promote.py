"""Opening a promotion, and resuming one that waited for approval."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.findings import errors_in
from ...model.machine import Machine
from ...model.plan import Step
from ...model.protocol import Approve, Caller, Opened, Promote
from ...model.release import AdoptedServer
from ..change import attempt, checks, damage, references
from ..change.lease import host_lock, load_change, save_change, take_over
from ..change.model import Change
from ..change.rollback_mark import require_no_rollback_since, require_not_ended
from ..change.routing import reroute
from ..generation import history
from ..generation.ledger import Ledger
from ..generation.pins import keep_texts
from ..generation.state import load_state, releases_of, save_state, started
from ..release.store import load_releases, repair_files, save_release
from .lay_down import render_all, revise, store_all, unstored
from .proposal import Proposal


def promote(machine: Machine, caller: Caller, request: Promote) -> Opened:
    """Check everything once more, take the lease, and return the steps."""
    run = caller.run
    require_no_rollback_since(machine, caller)
    with take_over(machine, run) as replaced:
        require_no_rollback_since(machine, caller)  # it may have waited
        pending = replaced if replaced and replaced.pending else None
        proposal = Proposal(machine, run, request.inventory, machine.cards.facts(probe=False), pending)
        history.require_unchanged(load_state(machine), proposal.target, request.seen)
        _require_ready(machine, proposal)
        state = proposal.state
        if proposal.adopts and request.made_by:
            state.current["made_by"] = request.made_by
        target = state.signed(proposal.target, request.made_by)
        lines = [*damage.mend(machine), *revise(machine, proposal, proposal.revisions)]
        store_all(machine, render_all(machine, proposal, unstored(proposal)))
        for _spec, server in proposal.binding.adopted:
            if server.id not in proposal.snapshot.stored:
                _require_alive(machine, server)
                save_release(machine, server)
        releases = load_releases(machine)
        for name in releases_of(target):
            lines += repair_files(machine, releases[name])
        for name, member in started(target).items():
            lines += references.measure_live(machine, state.current, name, member)
        references.keep_canary(machine, request.canary)
        state.gpu_pins = proposal.binding.gpu_pins
        keep_texts(state, request.inventory["wanted"]["supplied"])
        history.open_promotion(state, target, run, request.after)
        if proposal.adopts:
            reroute(machine, Step("route", routes=proposal.adopted_routes), releases)
        Ledger(machine, state, releases).save()
        save_state(machine, state)
        if replaced:  # its record stays until ours takes its place, or the guard would not clear up after it
            attempt.close_abandoned(machine, replaced.attempt, f"A later run ({run}) replaced it.")
        record = attempt.new_attempt(machine, "promotion", caller, target, target["parent"], releases)
        for candidate in filter(proposal.is_new, proposal.binding.candidates):
            warnings = [each["message"] for each in candidate.parsers.findings if each["level"] == "warning"]
            attempt.entry(record, candidate.identity.id)["notes"] += warnings
        if proposal.options.get("accept_slower"):
            record["accept_slower"] = proposal.options["accept_slower"]
        if proposal.options.get("accept_shift"):
            record["accept_shift"] = proposal.options["accept_shift"]
        change = Change(run, "promotion", target, proposal.plan.steps, record, idle_gpus=proposal.binding.idle_gpus)
        change.approval_expiry = proposal.options["approval_expiry"]
        attempt.keep_unfinished(machine, record)
        save_change(machine, change)
    return Opened(changed=True, lines=lines, steps=change.upcoming())


def _require_ready(machine: Machine, proposal: Proposal) -> None:
    problems = errors_in(proposal.objections())
    problems += proposal.binding.gpu_problems
    if not machine.is_set_up(proposal.inventory["agent"]):
        problems.append("The guard is missing or out of date. Run the role sglang_service first, as site.yml does.")
    for candidate in proposal.binding.candidates:
        problems += proposal.unprepared(candidate)
    if problems:
        raise HearthError("Nothing that serves was touched.\n" + "\n".join(f"- {text}" for text in problems))
    proposal.require_way_back()
    machine.router.ensure_running(machine.layout)


def _require_alive(machine: Machine, server: AdoptedServer) -> None:
    """Fail unless an adopted server is seen to work, since a rollback may return to it."""
    what = f"sglang_adopt: {server.unit or server.container}"
    state = machine.servers.inspect(server).state
    if state != "running":
        raise HearthError(f"{what} is {state}. Start it, or correct its name: only a working server can be adopted.")
    result = machine.engines.alive(checks.direct_target(machine, server), checks.ALIVE_SECONDS)
    if not result["passed"]:
        raise HearthError(f"{what} does not answer as declared: {result['msg']} Check port, served_name, kind and key.")


def approve(machine: Machine, caller: Caller, request: Approve) -> Opened:
    """Hand a pending change to this run, and return its remaining steps."""
    with host_lock(machine, patience=3):
        change = load_change(machine)
        if change is None or not change.pending or change.seconds_left(machine.clock) < 0:
            require_not_ended(machine, request.change)
            raise HearthError(
                "Nothing is waiting for approval here: the change expired, or the host restarted. "
                "Run site.yml without promote_approve to prove it again."
            )
        if request.change != change.run:
            raise HearthError(
                f"Change {change.run} is waiting here, not {request.change}. Read its evidence, and approve that."
            )
        change.run, change.pending = caller.run, False
        save_change(machine, change)
    return Opened(changed=True, lines=[], steps=change.upcoming())
