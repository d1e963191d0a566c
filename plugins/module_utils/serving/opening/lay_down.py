"""Writing the units and files of the wanted releases. Nothing is started, and nothing that serves is touched."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from typing import cast

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Caller, Diff, LaidDown, LayDown
from ...model.release import StoredRelease
from ..change import damage
from ..change.lease import Busy, acting, pending_change
from ..change.routing import live_routes
from ..generation.state import releases_of
from ..release.binding import Candidate
from ..release.render import render, revised, shown_files
from ..release.store import drifted_files, repair_files, save_release
from .proposal import Proposal

PORTS = range(30000, 32768, 8)  # below the ephemeral range; SGLang derives further ports from its own


def lay_down(machine: Machine, caller: Caller, request: LayDown) -> LaidDown:
    """What cannot be written yet is left to the promotion, which writes it or says why not."""
    try:
        with nullcontext() if caller.check_mode else acting(machine, patience=0):
            facts = machine.cards.facts(probe=False, holders=False)
            proposal = Proposal(machine, caller.run, request.inventory, facts, pending_change(machine))
            return _lay_down(machine, proposal, caller.check_mode)
    except Busy:
        return LaidDown(changed=False, lines=["The host is busy, so the promotion lays down the units."], diff=[])


def _lay_down(machine: Machine, proposal: Proposal, check_mode: bool) -> LaidDown:
    snapshot, ready, diff = proposal.snapshot, [], []
    lines = [finding["message"] for finding in proposal.binding.findings]
    for each in unstored(proposal):
        mistakes = [finding["message"] for finding in proposal.mistakes(each) if finding["level"] == "error"]
        obstacles = [*proposal.binding.gpu_problems, *mistakes, *proposal.unprepared(each)]
        if obstacles and check_mode and not (proposal.binding.gpu_problems or mistakes):
            lines.append(
                f"{each.service['name']}'s unit can be shown once a real run has prepared its engine and model."
            )
        elif obstacles:
            lines.append(f"No unit yet. {obstacles[0]}")
        else:
            ready.append(each)
    new = render_all(machine, proposal, ready)
    for release in new:
        for path, text in shown_files(machine.layout, release).items():
            diff.append(Diff(before_header=path, before="", after_header=path, after=text))
    # A process that runs an edited file must be restarted, and only the promotion does that.
    stored = [snapshot.stored.get(name) for name in releases_of(proposal.target)]
    repairable = [each for each in stored if isinstance(each, StoredRelease) and not snapshot.runs_edited_files(each)]
    for release in repairable:
        for path in drifted_files(machine, release):  # what a person wrote there may be a secret
            text = shown_files(machine.layout, release).get(path, "(as the release stores it)\n")
            diff.append(Diff(before_header=path, before="(edited or removed)\n", after_header=path, after=text))
    revisions = [each for each in proposal.revisions if not snapshot.runs_edited_files(snapshot.stored[each.id])]
    for release in revisions:
        path, old = str(machine.layout.units / release.unit), cast(StoredRelease, snapshot.stored[release.id])
        before, after = (shown_files(machine.layout, each)[path] for each in (old, release))
        diff += [Diff(before_header=path, before=before, after_header=path, after=after)] if before != after else []
    changed = bool(diff or revisions or damage.mendable(machine))
    if not check_mode:
        lines += damage.mend(machine)
        store_all(machine, new)
        lines += [line for release in repairable for line in repair_files(machine, release)]
        lines += revise(machine, proposal, revisions)
    return LaidDown(changed=changed, lines=lines, diff=diff)


def revise(machine: Machine, proposal: Proposal, revisions: list[StoredRelease]) -> list[str]:
    """What a person has edited in their files is kept first."""
    lines = [line for each in revisions for line in repair_files(machine, proposal.snapshot.stored[each.id])]
    store_all(machine, revisions)
    return lines


def unstored(proposal: Proposal) -> list[Candidate]:
    return [each for each in proposal.binding.candidates if each.identity.id not in proposal.snapshot.stored]


def render_all(machine: Machine, proposal: Proposal, candidates: list[Candidate]) -> list[StoredRelease]:
    """Each gets a port that no other release has. One that serves, and whose record was lost, keeps port and key."""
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
        port, key = (route["port"], route["key"]) if route else (next(free, None), None)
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
