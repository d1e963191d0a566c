"""Starting a release with dummy weights while its real ones download, so that the host's cards answer early.

The engine runs as a stored release that no generation holds. So it gets no route, it claims its cards and memory like
any other, and every plan stops it. The host's lock is held only for the moment of its start.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import cast

from ...base.errors import HearthError
from ...base.progress import Progress
from ...model.attempt import Attempt
from ...model.findings import errors_in
from ...model.machine import Machine
from ...model.plan import Action
from ...model.protocol import Inventory
from ...model.release import Checkpoint, StoredRelease, is_rehearsal
from ...sglang.args import with_dummy_weights
from ...sglang.diagnosis import Cause, advice, diagnose
from ...sglang.hicache.tier import without_shared_stores
from ...sglang.resolved.settings import pool_tokens
from ..actions import lifecycle, starting
from ..actions.step_run import StepRun
from ..actions.subjects import Rehearsal
from ..actions.table import perform
from ..change.lease import Busy, host_lock, load_change, pending_change
from ..change.model import Change, ChangeStep
from ..change.planning import in_the_way
from ..change.snapshot import Snapshot
from ..generation.state import load_state
from ..opening.lay_down import render_all
from ..opening.proposal import Proposal
from ..release import cards
from ..release.binding import Candidate
from ..release.store import save_release
from ..reports.progress import phase

LOG_LINES = 400


def rehearse(machine: Machine, inventory: Inventory, service: str, progress: Progress) -> str:
    """Rehearse a service. Returns the verdict, or raises HearthError if the real start would fail too."""
    proposal = Proposal(machine, "", inventory, machine.cards.facts(probe=False), pending_change(machine))
    candidate = next((each for each in proposal.binding.candidates if each.service["name"] == service), None)
    if candidate is None or candidate.build is None or proposal.binding.gpu_problems:
        return "The rehearsal was left out, because the engine or the driver is not in place yet."
    wrong = errors_in(candidate.objections)
    if wrong:
        raise _would_fail(Cause.FLAG, " ".join(wrong))
    try:
        _clear_earlier(machine, proposal)
        (release,) = render_all(machine, proposal, [_with_dummy_weights(machine, candidate)])
    except HearthError as error:
        return _proved_nothing(str(error))
    why_not = _why_no_room(machine, proposal, release)
    if why_not:
        return f"The rehearsal was left out, because {why_not}."
    began = machine.clock.time()
    try:
        return _run(machine, proposal, candidate, release, progress)
    except Busy:
        return "The rehearsal was left out, because a change is in progress."
    except (HearthError, OSError) as error:
        failure = str(error)
        if isinstance(error, lifecycle.Crashed):  # unless its unit has failed, somebody stopped it
            failure = "It was stopped to make way for a change."
        log = _log_if_it_died(machine, release, began)
    finally:
        _end(machine, release)
    if log is None:
        return _proved_nothing(failure)
    cause, quote = diagnose(log)
    where = f"Its log: journalctl -a -u {release.unit}"
    if cause:
        raise _would_fail(cause, f"{quote}\n{where}\nWhat to do: {advice(log)}.")
    return _proved_nothing(f"The engine died, and the dummy weights may be to blame. {quote} {where}")


def _log_if_it_died(machine: Machine, release: StoredRelease, since: float) -> list[str] | None:
    while machine.servers.inspect(release).state == "stopping":
        machine.clock.sleep(0.2)
    if machine.servers.inspect(release).state != "failed":
        return None
    return machine.servers.log(release, LOG_LINES, since)


def _would_fail(cause: Cause, detail: str) -> HearthError:
    return HearthError(
        f"The rehearsal found {cause.value}, which the real start would meet too. {detail}\n"
        "Nothing that serves was touched, and the download goes on. Correct the service and run again, "
        "or go without the rehearsal: -e sglang_service_rehearse=false"
    )


def _proved_nothing(why: str) -> str:
    return f"WARNING: The rehearsal proved nothing, and the run goes on. {why}"


def _with_dummy_weights(machine: Machine, candidate: Candidate) -> Candidate:
    real = candidate.identity
    rehearsal = real.in_role("rehearsal", real.id)
    name = rehearsal.id
    args = with_dummy_weights(without_shared_stores(real.args))
    checkpoints = {}
    for role, each in real.checkpoints.items():
        if each["spec"].get("adapter"):
            continue
        path = each["path"]
        if not candidate.checkpoints[role]["ready"]:
            folder = machine.layout.releases / name / role
            path = str(folder / each["spec"].get("repo", ""))  # SGLang goes by some models' names
        checkpoints[role] = Checkpoint(spec=each["spec"], path=path, identity=name)  # which names its own disk tier
    identity = replace(rehearsal, args=args, checkpoints=checkpoints)
    return replace(candidate, identity=identity)


def _clear_earlier(machine: Machine, proposal: Proposal) -> None:
    """End the rehearsals of an earlier inventory, and remove what a restart of the host left of any."""
    wanted = {each.identity.in_role("rehearsal", each.identity.id).id for each in proposal.binding.candidates}
    for release in proposal.snapshot.stored.values():
        if isinstance(release, StoredRelease) and is_rehearsal(release) and release.id not in wanted:
            _end(machine, release)


def _why_no_room(machine: Machine, proposal: Proposal, release: StoredRelease) -> str | None:
    snapshot = Snapshot(machine, [release, *(server for _spec, server in proposal.binding.adopted)])
    others = in_the_way(snapshot, release)
    if others:
        return f"{' and '.join(others)} would have to stop for it"
    if cards.occupied(machine, release):
        return "its cards are not free"
    return None


def _run(machine: Machine, proposal: Proposal, candidate: Candidate, release: StoredRelease, progress: Progress) -> str:
    store = machine.layout.checkpoints
    settings = proposal.inventory["settings"]["checkpoint"]
    progress("fetching the configuration and the tokenizer")
    save_release(machine, release)  # first, since its record shows whose the copies are
    awaited = []
    for role, checkpoint in release.checkpoints.items():
        if not candidate.checkpoints[role]["ready"]:
            awaited.append(checkpoint["spec"])
            machine.checkpoints.copy_small_files(checkpoint["spec"], store, settings, Path(checkpoint["path"]))
    machine.servers.reload()
    change = _unstored_change(machine)
    start = _step(machine, change, "start", release)
    with host_lock(machine, patience=3):
        other = load_change(machine)
        if (other and not other.pending) or in_the_way(Snapshot(machine), release):
            raise Busy
        starting.launch(start)
    progress("starting with dummy weights")
    look_at = machine.clock.monotonic() + 10
    perform(start)
    while start.paused:
        if machine.clock.monotonic() > look_at:
            progress(f"starting with dummy weights: {phase(machine, release)}")
            look_at = machine.clock.monotonic() + 10
        if all(machine.checkpoints.status(spec, store)["ready"] for spec in awaited):
            return "The rehearsal was cut short, because the real weights have arrived."
        perform(start)
    seconds = machine.clock.monotonic() - start.cursor["wait"]["began"]
    progress("compiling what the first requests need")
    proof = _step(machine, change, "prove", release)
    perform(proof)
    tokens = pool_tokens(cast(Rehearsal, proof.subject).resolved)
    pool = f", with a KV pool of {tokens:,} tokens" if tokens else ""
    return f"The rehearsal passed: the engine started in {seconds:.0f} s{pool}."


def _end(machine: Machine, release: StoredRelease) -> None:
    """Stop a rehearsal, and remove all but its compiled kernels."""
    perform(_step(machine, _unstored_change(machine), "stop", release))


def _unstored_change(machine: Machine) -> Change:
    """A change that lives only in this process, since a rehearsal takes no lease and leaves no evidence."""
    return Change("", "rehearsal", load_state(machine).current, [], Attempt())


def _step(machine: Machine, change: Change, action: Action, release: StoredRelease) -> StepRun:
    step = ChangeStep(action=action, release=release.id, retiring=True)
    return StepRun(machine, change, step, {release.id: release}, cursor={}, seconds=1)
