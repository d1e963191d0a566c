"""Starting a release with dummy weights while its real ones download, so that the host's cards answer early.

The engine runs as a stored release that no generation holds. So it gets no route, it claims its cards and memory like
any other, and every plan stops it. The host's lock is held only for the moment of its start.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...base.errors import HearthError
from ...base.progress import Progress
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import Checkpoint, StoredRelease, is_rehearsal
from ...sglang.args import with_dummy_weights
from ...sglang.diagnosis import Cause, advice, diagnose
from ...sglang.hicache.tier import without_shared_stores
from ...sglang.resolved.settings import pool_tokens
from ..actions import lifecycle
from ..change.lease import Busy, acting, load_change, pending_change
from ..change.planning import Snapshot, in_the_way
from ..change.prove import direct_target
from ..opening.lay_down import render_all
from ..opening.proposal import Proposal
from ..release import cards
from ..release.binding import Candidate
from ..release.store import remove_release, save_release
from ..reports.progress import phase

LOG_LINES = 400


def rehearse(machine: Machine, inventory: Inventory, service: str, progress: Progress) -> str:
    """Returns its verdict, or raises HearthError if the real start would fail too."""
    proposal = Proposal(machine, "", inventory, machine.cards.facts(probe=False), pending_change(machine))
    candidate = next((each for each in proposal.binding.candidates if each.service["name"] == service), None)
    if candidate is None or candidate.build is None or proposal.binding.gpu_problems:
        return "The rehearsal was left out, because the engine or the driver is not in place yet."
    if wrong := [each["message"] for each in candidate.objections if each["level"] == "error"]:
        raise _stop(Cause.FLAG, " ".join(wrong))
    try:
        _clear_earlier(machine, proposal)
        (release,) = render_all(machine, proposal, [_with_dummy_weights(machine, candidate)])
    except HearthError as error:
        return _proved_nothing(str(error))
    if obstacle := _obstacle(machine, proposal, release):
        return f"The rehearsal was left out, because {obstacle}."
    began = machine.clock.time()
    try:
        return _run(machine, proposal, candidate, release, progress)
    except Busy:
        return "The rehearsal was left out, because a change is in progress."
    except (HearthError, OSError) as error:
        failure = str(error)
        while (state := machine.servers.inspect(release).state) == "stopping":
            machine.clock.sleep(0.2)
        log = machine.servers.log(release, LOG_LINES, began) if state == "failed" else None
    finally:
        _end(machine, release)
    if log is None:
        return _proved_nothing("It was stopped to make way for a change." if " crashed " in failure else failure)
    cause, quote = diagnose(log)
    where = f"Its log: journalctl -u {release.unit}"
    if cause:
        raise _stop(cause, f"{quote}\n{where}\nWhat to do: {advice(log)}.")
    return _proved_nothing(f"The engine died, and the dummy weights may be to blame. {quote} {where}")


def _stop(cause: Cause, detail: str) -> HearthError:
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
        path = each["path"] if candidate.checkpoints[role]["ready"] else str(machine.layout.releases / name / role)
        checkpoints[role] = Checkpoint(spec=each["spec"], path=path, identity=name)  # which names its own disk tier
    identity = replace(rehearsal, args=args, checkpoints=checkpoints)
    return replace(candidate, identity=identity)


def _clear_earlier(machine: Machine, proposal: Proposal) -> None:
    """End the rehearsals of an earlier inventory, and remove what a restart of the host left of any."""
    wanted = {each.identity.in_role("rehearsal", each.identity.id).id for each in proposal.binding.candidates}
    for release in proposal.snapshot.stored.values():
        if isinstance(release, StoredRelease) and is_rehearsal(release) and release.id not in wanted:
            _end(machine, release)


def _obstacle(machine: Machine, proposal: Proposal, release: StoredRelease) -> str | None:
    snapshot = Snapshot(machine, [release, *(server for _spec, server in proposal.binding.adopted)])
    if others := in_the_way(snapshot, release):
        return f"{' and '.join(others)} would have to stop for it"
    return "its cards are not free" if cards.occupied(machine, release) else None


def _run(machine: Machine, proposal: Proposal, candidate: Candidate, release: StoredRelease, progress: Progress) -> str:
    store, settings = machine.layout.checkpoints, proposal.inventory["settings"]["checkpoint"]
    awaited = {
        role: each["spec"] for role, each in release.checkpoints.items() if not candidate.checkpoints[role]["ready"]
    }
    progress("fetching the configuration and the tokenizer")
    save_release(machine, release)  # first, since its record shows whose the copies are
    for role, spec in awaited.items():
        machine.checkpoints.copy_small_files(spec, store, settings, Path(release.checkpoints[role]["path"]))
    machine.servers.reload()
    with acting(machine, patience=3):
        change = load_change(machine)
        if (change and not change.pending) or in_the_way(Snapshot(machine), release):
            raise Busy
        starting = lifecycle.start(machine, release, restoring=True)
    progress("starting with dummy weights")
    look_at = machine.clock.monotonic() + 10
    while not lifecycle.wait_until_ready(machine, release, starting, 1):
        if machine.clock.monotonic() > look_at:
            progress(f"starting with dummy weights: {phase(machine, release)}")
            look_at = machine.clock.monotonic() + 10
        if all(machine.checkpoints.status(spec, store)["ready"] for spec in awaited.values()):
            return "The rehearsal was cut short, because the real weights have arrived."
    seconds = machine.clock.monotonic() - starting["began"]
    progress("compiling what the first requests need")
    machine.engines.warm_up(direct_target(machine, release), machine.config.stall_timeout)
    lifecycle.require_same_process(machine, release, starting["invocation"], "on its first requests")
    tokens = pool_tokens(machine.engines.resolved(release))
    pool = f", with a KV pool of {tokens:,} tokens" if tokens else ""
    return f"The rehearsal passed: the engine started in {seconds:.0f} s{pool}."


def _end(machine: Machine, release: StoredRelease) -> None:
    """Keeps only the compiled kernels. An open change may name the release, and then leaves its record to prune."""
    machine.servers.stop(release, machine.config.stop_timeout)
    with suppress(OSError):
        for disk_tier in release.caches[1:]:
            machine.disk.remove_cache(Path(disk_tier))
    with suppress(Busy, OSError), acting(machine, patience=3):
        if load_change(machine) is None:
            remove_release(machine, release.id)
            machine.servers.reload()
