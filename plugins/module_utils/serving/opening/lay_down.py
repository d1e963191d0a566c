"""Writing the units and files of the wanted releases. Nothing is started, and nothing that serves is touched."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import cast

from ...base.errors import HearthError
from ...model.findings import errors_in
from ...model.machine import Machine
from ...model.protocol import Caller, Diff, LaidDown, LayDown
from ...model.release import StoredRelease
from ..change import damage
from ..change.lease import Busy, host_lock, pending_change
from ..change.routing import live_routes
from ..change.snapshot import Snapshot
from ..generation.state import releases_of
from ..release.binding import Candidate
from ..release.render import render, revised, shown_files
from ..release.store import drifted_files, repair_files, save_release
from .proposal import Proposal

PORTS = range(30000, 32768, 8)  # below the ephemeral range; SGLang derives further ports from its own


def lay_down(machine: Machine, caller: Caller, request: LayDown) -> LaidDown:
    """Write what can be written now. The rest is left to the promotion, which writes it or says why not."""
    try:
        with nullcontext() if caller.check_mode else host_lock(machine, patience=0):
            facts = machine.cards.facts(probe=False, holders=False)
            proposal = Proposal(machine, caller.run, request.inventory, facts, pending_change(machine))
            return _lay_down(machine, proposal, caller.check_mode)
    except Busy:
        return LaidDown(changed=False, lines=["The host is busy, so the promotion lays down the units."], diff=[])


def _lay_down(machine: Machine, proposal: Proposal, check_mode: bool) -> LaidDown:
    snapshot = proposal.snapshot
    lines = [finding["message"] for finding in proposal.binding.findings]
    ready = []
    for candidate in unstored(proposal):
        why_not = _why_no_unit(proposal, candidate, check_mode)
        if why_not:
            lines.append(why_not)
        else:
            ready.append(candidate)
    new = render_all(machine, proposal, ready)
    # A process that runs an edited file must be restarted, and only the promotion does that.
    repairable = []
    for name in releases_of(proposal.target):
        release = snapshot.stored.get(name)
        if isinstance(release, StoredRelease) and not snapshot.runs_edited_files(release):
            repairable.append(release)
    revisions = [each for each in proposal.revisions if not snapshot.runs_edited_files(snapshot.stored[each.id])]
    diff = list(_diffs(snapshot, new, repairable, revisions))
    changed = bool(diff or revisions or damage.mendable(machine))
    if not check_mode:
        lines += damage.mend(machine)
        store_all(machine, new)
        for release in repairable:
            lines += repair_files(machine, release)
        lines += revise(machine, proposal, revisions)
    return LaidDown(changed=changed, lines=lines, diff=diff)


def _why_no_unit(proposal: Proposal, candidate: Candidate, check_mode: bool) -> str | None:
    problems = [*proposal.binding.gpu_problems, *errors_in(proposal.mistakes(candidate))]
    if problems:
        return f"No unit yet. {problems[0]}"
    unprepared = proposal.unprepared(candidate)
    if not unprepared:
        return None
    if check_mode:
        return f"{candidate.service['name']}'s unit can be shown once a real run has prepared its engine and model."
    return f"No unit yet. {unprepared[0]}"


def _diffs(
    snapshot: Snapshot, new: list[StoredRelease], repairable: list[StoredRelease], revisions: list[StoredRelease]
) -> Iterator[Diff]:
    layout = snapshot.machine.layout
    for release in new:
        for path, text in shown_files(layout, release).items():
            yield Diff(before_header=path, before="", after_header=path, after=text)
    for release in repairable:
        for path in drifted_files(snapshot.machine, release):  # what a person wrote there may be a secret
            text = shown_files(layout, release).get(path, "(as the release stores it)\n")
            yield Diff(before_header=path, before="(edited or removed)\n", after_header=path, after=text)
    for release in revisions:
        path = str(layout.units / release.unit)
        before = shown_files(layout, cast(StoredRelease, snapshot.stored[release.id]))[path]
        after = shown_files(layout, release)[path]
        if before != after:
            yield Diff(before_header=path, before=before, after_header=path, after=after)


def revise(machine: Machine, proposal: Proposal, revisions: list[StoredRelease]) -> list[str]:
    """Store new versions of releases, after keeping what a person has edited in their files."""
    lines = []
    for release in revisions:
        lines += repair_files(machine, proposal.snapshot.stored[release.id])
    store_all(machine, revisions)
    return lines


def unstored(proposal: Proposal) -> list[Candidate]:
    return [each for each in proposal.binding.candidates if each.identity.id not in proposal.snapshot.stored]


def render_all(machine: Machine, proposal: Proposal, candidates: list[Candidate]) -> list[StoredRelease]:
    """Render each with a port that no other release has. One that serves and lost its record keeps port and key."""
    others = [*proposal.snapshot.stored.values(), *(server for _spec, server in proposal.binding.adopted)]
    serving, releases = live_routes(machine), []
    taken = {*(each.port for each in others), *(route["port"] for route in serving.values())}
    free = (port for port in PORTS if port not in taken and machine.servers.port_is_free(port))
    if any(each.identity.gpus for each in candidates):
        bandwidths = machine.cards.bandwidths()
        for gpu in proposal.facts["gpus"]:
            gpu["bandwidth"] = bandwidths.get(gpu["uuid"])
    for each in candidates:
        route = serving.get(each.identity.id)
        port = route["port"] if route else next(free, None)
        key = route["key"] if route else None
        if port is None:
            raise HearthError(f"No port from {PORTS[0]} to {PORTS[-1]} is left for an engine. Run prune.yml.")
        release = revised(machine.config, render(machine.layout, each, port, machine.gpu_groups(), key))
        release.gpu_names = {gpu["uuid"]: gpu["name"] for gpu in proposal.facts["gpus"] if gpu["uuid"] in release.gpus}
        with suppress(HearthError):  # the speed gate then has its other floors
            release.bandwidth_limit = proposal.estimate(each)["bandwidth_limit"]
        releases.append(release)
    return releases


def store_all(machine: Machine, releases: list[StoredRelease]) -> None:
    for release in releases:
        save_release(machine, release)
    if releases:
        machine.servers.reload()
        machine.disk.sync()  # a build or checkpoint that a commit relies on must survive a power cut
