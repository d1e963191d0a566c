"""The one read of a host that a run starts with: the work to do, the plan, and every problem. Changes nothing."""

from __future__ import annotations

import shutil
from typing import Any, cast

from ...base.errors import HearthError
from ...base.files import FORMAT
from ...base.progress import human_bytes
from ...base.system import systemd
from ...model.findings import error, warning
from ...model.jobs import Job
from ...model.machine import Machine
from ...model.past import Standing
from ...model.protocol import DEAD_CARD, Caller, Diff, Inventory, Survey, Surveyed, Work
from ...model.release import AdoptedServer, StoredRelease
from ...model.specs import Finding
from ...provision.build import api as build_api
from ...provision.checkpoint import api as checkpoints
from ...provision.cuda import api as cuda
from ...provision.driver import api as driver
from ...provision.preflight import checks
from ...provision.router import api as router
from ...provision.router.outdated import runs_old_program
from ...serving.change import router_port
from ...serving.change.lease import Busy, host_lock, load_change, open_promotion_run, pending_change, pending_notice
from ...serving.change.model import GUARD
from ...serving.generation import past
from ...serving.generation.state import releases_of, routes_of, started
from ...serving.opening.proposal import Proposal
from ...serving.reports import advice, dead_cards
from ...serving.reports.generations import as_text, restart_notices
from ...serving.reports.overview import overview
from ...sglang.hicache.disk import still_needed
from ..machine import setup
from . import caches, jobs


def survey(machine: Machine, caller: Caller, request: Survey) -> Surveyed:
    layout, inventory, driver_done = machine.layout, request.inventory, request.driver_done
    wanted, settings = inventory["wanted"], inventory["settings"]
    if not systemd.booted():
        findings = checks.run(
            {"facts": machine.cards.facts(probe=False), "services": wanted["services"], "layout": layout}
        )
        raise HearthError("\n".join(each["message"] for each in findings if each["level"] == "error"))
    _require_no_live_change(machine, caller.run)
    if request.router_only:
        return _router_only(machine, inventory)
    pending = pending_change(machine)
    proposal = Proposal(machine, caller.run, inventory, machine.cards.facts(probe=False, holders=False), pending)
    waits = pending is not None and pending.target["services"] == proposal.target["services"]
    starts = [step.release for step in proposal.plan.steps if step.action in ("start", "wake") and not waits]
    driver_work = False
    if starts or driver_done or inventory["wanted"]["idle_gpus"] or _driver_needs_work(proposal):
        probe = bool(starts or driver_done) and _needs_gpus(inventory)
        proposal.facts = machine.cards.facts(probe=probe)  # now it matters who uses the cards
        driver_work = not driver_done and _driver_needs_work(proposal)

    findings = [error("host", text) for text in setup.problems(machine.config)]
    findings += [] if waits else proposal.objections()
    if not proposal.target["services"] and not proposal.state.current["services"] and not findings:
        note = "sglang_services is empty or missing for this host, so it serves nothing. See docs/guides/serve.md."
        findings.append(warning("empty", note))

    todo = jobs.needed(machine, inventory, proposal.binding)
    checking = [job for job in todo.values() if job["kind"] == "check"]
    on_toolkit = any(each.cuda_home for each in proposal.binding.candidates)
    host_steps = _host_steps(machine, inventory)
    router_step, router_notices = router.planned(layout, settings["router"])
    serves = bool(started(proposal.state.current))
    work: Work = {
        "driver": driver_work,
        "maintenance": driver_work and serves and driver.interrupts(settings["nvidia_driver"], proposal.facts),
        "cuda": on_toolkit and settings["cuda"]["manage"] and cuda.locate(layout, settings["cuda"]) is None,
        "repository": _lacks_container_toolkit(proposal) and settings["nvidia_driver"]["manage"],
        "host": bool(host_steps),
        "router": router_step is not None,
        "jobs": any(job["kind"] != "check" for job in todo.values()),
        "checks": any(job["advised"] or set(job["pinned"]).intersection(starts) for job in checking),
        "change": (proposal.changes or load_change(machine) is not None) and not waits,
    }
    if work["driver"]:
        findings += driver.check(settings["nvidia_driver"], proposal.facts)
    sums, disk = _weigh(proposal, todo, findings)
    for each in proposal.binding.candidates:
        findings += advice.named(each, each.parsers.lacks)
        if proposal.is_new(each):
            findings += advice.named(each, each.parsers.findings)
            sums += advice.verified_command(each, proposal.facts)
    if work["cuda"]:
        disk.update(cuda.disk_needed(layout, settings["cuda"]))
    findings += _preflight(proposal, work, disk, bool(starts))
    findings += [warning("note", text) for text in inventory["wanted"]["notes"] if starts]
    findings += [Finding(level="info", code="pins", message=text) for text in wanted["supply_notes"]]
    findings += caches.unused(inventory, proposal.binding)
    findings += _drop_ins(proposal) + _dead_cards(proposal, caller.host)
    if pending and not waits:
        note = f"The inventory has changed, so this run replaces change {pending.run}, which was waiting for approval."
        findings.append(warning("pending", note))
    before = as_text(proposal.state.current, proposal.snapshot.releases)
    after = as_text(proposal.target, proposal.snapshot.releases, proposal.state.current)
    steps, notices = _plan(proposal, work, todo)
    standing = past.standing(proposal.state, open_promotion_run(machine))
    if inventory["update_pins"]:
        standing["pins"], standing["left_pins"] = {}, {}
    standing["pins"].update(proposal.binding.kept_pins)
    unlocked = [each for each in proposal.binding.candidates if jobs.is_unlocked(each.engine)]
    return {
        "work": work,
        "findings": checks.excuse(findings, machine.config.ignore),
        "lines": _lines(sums, [*host_steps, router_step, *steps], [*router_notices, *notices]),
        "diff": Diff(before_header="committed", before=before, after_header="wanted", after=after),
        "pending": pending_notice(machine, pending) if pending and waits else None,
        "aliases": sorted(alias for alias, owner in routes_of(proposal.target).items() if owner),
        "interrupted": sorted(proposal.outage_notices()) if work["change"] else [],
        "old_router": work["change"] and work["router"] and runs_old_program(layout),
        "pins": proposal.binding.pins,
        "standing": standing,
        "trees": proposal.binding.trees,
        "unlocked": [each.build_id for each in unlocked],
        "packages": {each.build_id: each.build["packages"] for each in unlocked if each.build},
        "clusters": {
            each.service["name"]: {"hosts": each.service["cluster"]["hosts"], "starts": each.identity.id in starts}
            for each in proposal.binding.candidates
            if each.service["cluster"]
        },
        "overview": overview(machine),
    }


def _router_only(machine: Machine, inventory: Inventory) -> Surveyed:
    """Survey the router alone.

    No card, model or build is looked at, so none of them can stand in the way of a key's revocation.
    """
    host_steps = _host_steps(machine, inventory)
    router_step, notices = router.planned(machine.layout, inventory["settings"]["router"])
    idle = cast(Work, dict.fromkeys(Work.__annotations__, False))
    return {
        "work": {**idle, "host": bool(host_steps), "router": router_step is not None},
        "findings": [error("host", text) for text in setup.problems(machine.config)],
        "lines": _lines([], [*host_steps, router_step], notices),
        "diff": Diff(before_header="", before="", after_header="", after=""),
        "pending": None,
        "aliases": [],
        "interrupted": [],
        "old_router": False,
        "pins": {},
        "standing": Standing(ended_run="", open_run="", open_after=None, pins={}, left_pins={}),
        "trees": {},
        "unlocked": [],
        "packages": {},
        "clusters": {},
        "overview": overview(machine),
    }


def _host_steps(machine: Machine, inventory: Inventory) -> list[str]:
    """What SetUp would do."""
    steps = [] if machine.is_set_up(inventory["agent"]) else ["Set up the service account and the guard"]
    for name in checkpoints.exposed(machine.layout.checkpoints, bool(inventory["settings"]["checkpoint"]["token"])):
        steps.append(f"Close {name} to every account but root and the group sglang, with no restart")
    if machine.config.format < FORMAT:
        steps.append(f"Move the host's records to format {FORMAT} and write the routes anew, with no restart")
    return steps


def _needs_gpus(inventory: Inventory) -> bool:
    return any(service["device"] == "cuda" for service in inventory["wanted"]["services"])


def _driver_needs_work(proposal: Proposal) -> bool:
    settings = proposal.inventory["settings"]["nvidia_driver"]
    return _needs_gpus(proposal.inventory) and driver.needs_work(settings, proposal.facts)


def _lacks_container_toolkit(proposal: Proposal) -> bool:
    """Whether an image's build will have to install NVIDIA's container toolkit, from NVIDIA's repository."""
    images = [each for each in proposal.binding.candidates if "image" in each.engine and each.identity.gpus]
    return any(each.build is None for each in images) and shutil.which("nvidia-ctk") is None


def _require_no_live_change(machine: Machine, run: str) -> None:
    change = load_change(machine)
    if change and change.run not in (GUARD, run) and not change.pending:
        try:
            with host_lock(machine, patience=0.5):
                return
        except Busy:
            change = load_change(machine)
            if change and change.run != GUARD:
                raise


def _weigh(proposal: Proposal, todo: dict[str, Job], findings: list[Finding]) -> tuple[list[str], dict[str, int]]:
    """Whether each new release fits its cards, with the sums, and the disk space that is still needed."""
    layout, lines, disk = proposal.machine.layout, [], {}
    new = [each for each in proposal.binding.candidates if proposal.is_new(each)]
    for each in proposal.binding.candidates:
        name, folders = each.service["name"], each.checkpoints.values()
        if any("path" in folder["spec"] and not folder["ready"] for folder in folders):
            continue  # already objected to
        if each in new or not all(folder["ready"] for folder in folders):
            try:
                estimate = proposal.estimate(each)
            except HearthError as failure:
                findings.append(error("checkpoint", f"{name}: {failure}"))
                continue
            disk.update(estimate["missing"])
            if each in new:
                findings += proposal.with_way_out(each, estimate["findings"])
                findings += each.sizing.findings(estimate) if each.sizing else []
                lines += (
                    [f"Memory for {name}:", *(f"  {line}" for line in estimate["lines"])] if estimate["lines"] else []
                )
    builds = [job["pinned"] for job in todo.values() if job["kind"] == "build"]
    if any((each.service["cache"] or {}).get("disk_gb") for each in new):
        budget = sum((each.service["cache"] or {}).get("disk_gb", 0) for each in proposal.binding.candidates)
        disk[str(layout.cache / "kv")] = still_needed(budget, layout.cache / "kv")
    return lines, {**disk, **build_api.disk_places(builds, layout, proposal.inventory["settings"]["sglang_build"])}


def _preflight(proposal: Proposal, work: Work, disk: dict[str, int], starts: bool) -> list[Finding]:
    machine, inventory, ours = proposal.machine, proposal.inventory, proposal.snapshot.occupying
    containers = [each for each in ours if isinstance(each, (StoredRelease, AdoptedServer)) and each.container]
    listeners, contested = _router_ports(inventory), _on_the_routers_port(proposal)
    lent = {server.port for server in contested if proposal.snapshot.servers[server.id].occupies}
    copies = [sleeper.rest["copy"] for sleeper in proposal.snapshot.sleepers.values()]
    findings = checks.run(
        {
            "layout": machine.layout,
            "facts": proposal.facts,
            "services": [each.service for each in proposal.binding.candidates] if starts else [],
            "gpu_pins": proposal.binding.gpu_pins,
            "idle_gpus": inventory["wanted"]["idle_gpus"],
            "own_units": [router.UNIT, *(release.unit for release in ours if release.unit)],
            "own_pids": [pid for release in containers for pid in machine.servers.pids(release)],
            "known_services": [name for each in proposal.state.generations for name in each["services"]],
            "adopted_units": [server.unit for _spec, server in proposal.binding.adopted if server.unit],
            "freed_memory": sum(release.memory for release in ours) + sum(copies),
            "ports": [each for each in listeners if each[1] not in lent] if work["router"] else [],
            "disk": disk,
            "driver_managed": work["driver"],
            "installs_cuda": work["cuda"],
            "unbuilt": [each.service["name"] for each in proposal.binding.candidates if each.build is None],
            "settings": inventory["settings"],
            "cuda_version": cuda.version(inventory["settings"]["cuda"]),
        }
    )
    for server in contested:
        findings += router_port.findings(server, proposal.target, proposal.snapshot.releases, server.port in lent)
    if not work["driver"] and not any(each["level"] == "error" for each in findings):
        findings += [error("gpu", text) for text in proposal.binding.gpu_problems]
    return findings


def _router_ports(inventory: Inventory) -> list[Any]:
    return router.listeners(inventory["settings"]["router"])


def _on_the_routers_port(proposal: Proposal) -> list[AdoptedServer]:
    ports = [port for _address, port in _router_ports(proposal.inventory)[:1]]
    return [
        each for each in proposal.snapshot.releases.values() if isinstance(each, AdoptedServer) and each.port in ports
    ]


def _dead_cards(proposal: Proposal, host: str) -> list[Finding]:
    """One that the inventory no longer uses is no obstacle, as long as the driver works without it."""
    releases, facts = proposal.snapshot.releases, proposal.facts
    dead = dead_cards.find(dead_cards.cards_in_use(proposal.state.current, releases), facts)
    if facts["state"] == "working" and not proposal.binding.gpu_problems:
        wanted = dead_cards.cards_in_use(proposal.target, releases)
        dead = [card for card in dead if card["uuid"] in wanted]
    return [error(DEAD_CARD, dead_cards.verdict(dead, host))] if dead else []


def _drop_ins(proposal: Proposal) -> list[Finding]:
    fate = "It is left alone, and the next release will not have it."
    own = {name: proposal.snapshot.servers[name].drop_ins for name in releases_of(proposal.target)}
    return [warning("drop-in", f"{paths} overrides {name}'s unit. {fate}") for name, paths in own.items() if paths]


def _plan(proposal: Proposal, work: Work, todo: dict[str, Job]) -> tuple[list[str], list[str]]:
    """The steps that follow the host's and the router's, and the notices."""
    machine, inventory, target = proposal.machine, proposal.inventory, proposal.target
    steps = [
        text
        for name, text in (
            ("driver", "Install or repair the NVIDIA driver"),
            ("cuda", f"Install and prove CUDA {cuda.version(inventory['settings']['cuda'])}"),
            ("repository", "Add NVIDIA's repository, for its container toolkit"),
        )
        if work.get(name)
    ]
    for job in todo.values():
        if job["kind"] == "build" and job["edited"]:
            steps.append(f"Make the build of {job['label']} again, keeping a copy of the edits: {job['edited']}")
        elif job["kind"] == "build" and job["unasked"]:
            steps.append(f"Ask the build of {job['label']} which flags it takes, with no rebuild and no restart")
        elif job["kind"] == "build" and job["built"]:
            steps.append(f"Record the files of the build of {job['label']}, so that an edit is found quickly")
        elif job["kind"] == "build":
            steps.append(
                f"Build {job['label']} (up to {human_bytes(build_api.disk_needed(job['pinned'], machine.layout))})"
            )
        elif job["kind"] == "checkpoint":
            cache = caches.mirror_with(inventory, job["pinned"])
            steps.append(
                f"Take {job['label']} from {cache}, and verify it" if cache else f"Download and verify {job['label']}"
            )
        elif job["kind"] == "rehearsal":
            steps.append(f"Meanwhile, if its cards are free, rehearse {job['label']} with dummy weights")
        elif work["checks"]:
            if job["advised"]:
                steps.append(f"Try SGLang's parsers on the chat template of {job['advised']}")
            if job["checked"]:
                steps.append(f"Put {job['checked']} through SGLang's own checks")
    notices: list[str] = []
    if work["change"]:
        if proposal.adopts:
            steps.append(f"Adopt the existing servers as generation {proposal.state.committed}")
        steps += [f"Mend: {text}" for text in proposal.mends]
        steps += [f"Update the stop timeout or the needs of {each.id}, with no restart" for each in proposal.revisions]
        steps += [f"Restore {path}, keeping a copy of the edited file" for path in proposal.drift]
        steps += [step.title for step in proposal.plan.steps]
        notices = restart_notices(proposal.state.current, target, proposal.snapshot.releases)
        notices += [
            f"RESTART: {each.service['name']} was started while its build was edited."
            for each in proposal.running_edits()
        ]
        notices += proposal.standby_notices()
        stopping = {step.release for step in proposal.plan.steps if step.action == "stop"}
        for server in (each for each in _on_the_routers_port(proposal) if each.id in stopping):
            notices.append(router_port.notice(server, str(_router_ports(inventory)[0])))
        notices += [f"OUTAGE: {text}." for text in proposal.outage_notices().values()]
    if work["maintenance"]:
        notices.append("MAINTENANCE: For its driver the host goes out of service in its turn, and is proven again.")
    return steps, notices


def _lines(sums: list[str], steps: list[str | None], notices: list[str]) -> list[str]:
    numbered = [f"  {number}. {text}" for number, text in enumerate(filter(None, steps), 1)]
    return [*sums, "Plan:", *numbered, *notices] if numbered else []
