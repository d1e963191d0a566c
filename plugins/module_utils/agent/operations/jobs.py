"""Builds, downloads, checks and rehearsals, each in a transient unit: they run side by side and outlive SSH."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import digest, read_record, write_record
from ...base.layout import Layout, agent_command
from ...base.progress import Progress
from ...base.system.systemd import journal, show
from ...model.jobs import BuildJob, CheckJob, CheckpointJob, Job, RehearsalJob
from ...model.machine import Machine
from ...model.protocol import AwaitJobs, Caller, Inventory, JobKind, JobStatus, StartJobs
from ...model.specs import EngineSpec
from ...provision.build import api as build_api
from ...provision.checkpoint import api as checkpoints
from ...serving.change.rollback_mark import require_no_rollback_since
from ...serving.generation.state import load_state, releases_of, started
from ...serving.release.binding import Binding, Candidate
from ...serving.release.difference import build_in_words
from ...serving.release.store import observed
from ..machine.setup import installed_agent

_INHERITED = re.compile(r"(?i)(https?|all|no)_proxy|(HF|UV|PIP|SSL|GIT_SSL)_\w+|\w+_CA_BUNDLE")


class _Order(TypedDict):
    """What a job's unit is told beside the job itself."""

    inventory: Inventory
    env: dict[str, str]
    packages: list[str]  # that other hosts put into the same build


def needed(machine: Machine, inventory: Inventory, binding: Binding) -> dict[str, Job]:
    """The jobs that the candidates wait for, by id. Services that share a build or a checkpoint share its job."""
    jobs: list[Job] = []
    unproven = _unproven(machine, binding)
    for candidate in binding.candidates:
        jobs += _build_jobs(binding, candidate, candidate in unproven)
        jobs += _checkpoint_jobs(inventory, candidate)
        if _can_be_rehearsed(candidate) and inventory["config"]["rehearse"]:
            jobs.append(RehearsalJob(kind="rehearsal", label=candidate.service["name"], pinned=candidate.identity.id))
    unadvised = _unadvised(inventory, binding, unproven)
    if unproven or unadvised:
        both = [*unproven, *unadvised]
        pinned = list(dict.fromkeys(each.identity.id for each in both))
        jobs.append(
            CheckJob(
                kind="check", label=_names(both), pinned=pinned, checked=_names(unproven), advised=_names(unadvised)
            )
        )
    return {f"{job['kind']}-{digest(job['pinned'])}": job for job in jobs}


def _build_jobs(binding: Binding, candidate: Candidate, unproven: bool) -> Iterator[BuildJob]:
    integrity = binding.integrity(candidate)
    unasked = _is_to_be_asked(candidate, unproven)
    if candidate.build is None or not integrity.recorded or unasked:
        yield BuildJob(
            kind="build",
            label=build_in_words(candidate.identity),
            asked=candidate.service["engine"],
            pinned=candidate.engine,
            build=candidate.build_id,
            cuda_home=candidate.cuda_home,
            built=bool(candidate.build),
            edited=integrity.describe(),
            unasked=unasked,
        )


def _checkpoint_jobs(inventory: Inventory, candidate: Candidate) -> Iterator[CheckpointJob]:
    rehash = inventory["settings"]["checkpoint"].get("verify") == "full"
    for found in candidate.checkpoints.values():
        spec = found["spec"]
        if "repo" in spec and (rehash or not found["ready"]):
            label = f"{spec['repo']}@{spec['revision'][:12]}"
            yield CheckpointJob(kind="checkpoint", label=label, asked=found["asked"], pinned=spec)


def _can_be_rehearsed(candidate: Candidate) -> bool:
    """Whether it is to run on this host's cards alone, and has to wait for a model's download."""
    if not candidate.identity.gpus or candidate.identity.cluster or candidate.service["state"] != "started":
        return False
    for found in candidate.checkpoints.values():
        if "repo" in found["spec"] and not found["spec"].get("adapter") and not found["ready"]:
            return True
    return False


def _unproven(machine: Machine, binding: Binding) -> list[Candidate]:
    """Those that are to run, and never have. A release that has come up has passed SGLang's checks."""
    committed = {member["release"] for member in started(load_state(machine).current).values()}
    unproven = {}
    for each in binding.candidates:
        name = each.identity.id
        has_run = name in committed or "start_seconds" in observed(machine, name)
        if each.service["state"] == "started" and not has_run:
            unproven[name] = each
    return list(unproven.values())


def _unadvised(inventory: Inventory, binding: Binding, unproven: list[Candidate]) -> list[Candidate]:
    """Those whose build has not said which parsers fit. One that failed to is asked again only on an occasion."""
    found = []
    for each in binding.candidates:
        advice = each.parsers.advice
        again = advice and "failure" in advice and (each in unproven or inventory["update_pins"])
        if each.parsers.key and (advice is None or again):
            found.append(each)
    return found


def _names(candidates: list[Candidate]) -> str:
    return ", ".join(dict.fromkeys(each.service["name"] for each in candidates))


def _is_to_be_asked(candidate: Candidate, unproven: bool) -> bool:
    """Whether its build lacks a description. One that failed to give it is asked again only for a new release."""
    if candidate.build is None:
        return False
    return "description" not in candidate.build or (unproven and "failure" in candidate.build["description"])


def _bind(machine: Machine, inventory: Inventory) -> Binding:
    state = load_state(machine)
    facts = machine.cards.facts(probe=False, holders=False)
    return Binding(machine, inventory, facts, state.current["pins"], state.gpu_pins, releases_of(state.current))


def is_unlocked(engine: EngineSpec) -> bool:
    """Whether two hosts that build it could end up with different packages."""
    return "image" not in engine and (not engine.get("lock") or bool(engine.get("packages")) or "version" not in engine)


def _unit(job_id: str) -> str:
    return f"hearth-{job_id}.service"


def _path(layout: Layout, job_id: str, what: str) -> Path:
    return layout.run / "jobs" / f"{job_id}.{what}.json"


def _running(job_ids: Sequence[str]) -> set[str]:
    units = show([_unit(job_id) for job_id in job_ids])
    return {job_id for job_id in job_ids if units[_unit(job_id)]["ActiveState"] not in ("inactive", "failed")}


def start_jobs(machine: Machine, caller: Caller, request: StartJobs) -> list[str]:
    """Start each job that is needed, unless an earlier run's is still going."""
    layout, inventory, packages = machine.layout, request.inventory, request.packages
    binding = _bind(machine, inventory)
    if binding.findings:
        raise HearthError("\n".join(each["message"] for each in binding.findings))
    jobs = {}
    for job_id, job in needed(machine, inventory, binding).items():
        if job["kind"] == request.kind and (request.only is None or job.get("build") in request.only):
            jobs[job_id] = job
    if jobs and installed_agent(layout) is None:
        raise HearthError("Builds and downloads need the guard's code on the host. Run the role sglang_service first.")
    running = _running(list(jobs))
    env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    for job_id, job in jobs.items():
        if job_id not in running:
            order = _Order(inventory=inventory, env=env, packages=[])
            if job["kind"] == "build":
                order["packages"] = packages.get(job["build"], [])
            write_record(_path(layout, job_id, "order"), {**job, **order}, mode=0o600)  # may hold a token
            write_record(_path(layout, job_id, "status"), {"label": job["label"], "stage": "starting"})
            words = [word.replace("$", "$$") for word in agent_command(layout, "job", job_id)]
            run(["systemd-run", "--quiet", "--collect", "--nice=10", f"--unit={_unit(job_id)}", "--", *words])
    return list(jobs)


def await_jobs(machine: Machine, caller: Caller, request: AwaitJobs) -> dict[str, JobStatus]:
    layout, job_ids, give_up = machine.layout, [*request.jobs, *request.watch], time.monotonic() + request.seconds
    while True:
        require_no_rollback_since(machine, caller)
        running = _running(job_ids)
        statuses = {job_id: read_record(_path(layout, job_id, "status")) or {"label": job_id} for job_id in job_ids}
        for job_id, status in statuses.items():
            if job_id not in running and not status.get("ended"):
                tail = " ".join(journal(_unit(job_id), 8))
                status.update(
                    ended=True, error=f"The job was killed, or the host restarted. Run again to resume. {tail}"
                )
        ended = all(statuses[job_id].get("ended") for job_id in request.jobs)
        if ended or any(status.get("error") for status in statuses.values()) or time.monotonic() > give_up:
            return cast("dict[str, JobStatus]", statuses)
        time.sleep(0.3)


def work(machine: Machine, job_id: str) -> int:
    """The body of a job's unit."""
    layout = machine.layout
    record = read_record(_path(layout, job_id, "order")) or {}
    _path(layout, job_id, "order").unlink()
    job, order = cast(Job, record), cast(_Order, record)
    os.environ.update(order["env"])
    status = JobStatus(label=job["label"], stage="", time=0)

    def progress(stage: str, done: int = 0, total: int = 0) -> None:
        if stage != status["stage"] or time.monotonic() - status["time"] > 0.5:
            status.update({"stage": stage, "done": done, "total": total, "time": time.monotonic()})
            write_record(_path(layout, job_id, "status"), dict(status))

    try:
        status.update(_BODIES[job["kind"]](machine, job, order, progress))
    except (HearthError, OSError) as error:
        status["error"] = str(error)
    write_record(_path(layout, job_id, "status"), {**status, "ended": True})
    return 1 if status.get("error") else 0


def _build(machine: Machine, job: BuildJob, order: _Order, progress: Progress) -> JobStatus:
    from ...provision.build import asking

    settings, refresh = dict(order["inventory"]["settings"]["sglang_build"]), order["inventory"]["update_pins"]
    settings["cuda_home"] = settings["cuda_home"] or job["cuda_home"]
    settings["constraints"] = [*settings["constraints"], *order["packages"]]
    build = build_api.ensure(job["asked"], machine.layout, settings, progress, job["pinned"], refresh)
    packages = {build["id"]: build["packages"]} if is_unlocked(job["pinned"]) else {}
    asked = job["unasked"] and asking.ask(machine.layout, build["id"], settings)
    return JobStatus(changed=build["changed"] or asked, packages=packages, lines=build["repairs"])


def _download(machine: Machine, job: CheckpointJob, order: _Order, progress: Progress) -> JobStatus:
    store, settings = machine.layout.checkpoints, order["inventory"]["settings"]["checkpoint"]
    done = checkpoints.ensure(job["asked"], store, settings, progress, job["pinned"]["revision"])
    return JobStatus(changed=done["changed"], lines=done.get("lines", []))


def _check(machine: Machine, job: CheckJob, order: _Order, progress: Progress) -> JobStatus:
    from . import engine_checks, kernels

    inventory = order["inventory"]
    binding = _bind(machine, inventory)
    unproven = _unproven(machine, binding)
    unadvised = _unadvised(inventory, binding, unproven)
    progress("running SGLang's own checks" if unproven else "trying SGLang's parsers")
    warnings, modules = engine_checks.check(machine, inventory, binding, unproven, unadvised)
    verdict = "nothing is refused" if warnings or not unproven else "SGLang's own checks passed"
    if unadvised:
        warnings += engine_checks.news(binding, _bind(machine, inventory))
    warnings += kernels.prepare(machine, inventory, binding, unproven, modules, progress)
    return JobStatus(verdict=verdict, lines=warnings)


def _rehearse(machine: Machine, job: RehearsalJob, order: _Order, progress: Progress) -> JobStatus:
    from ...serving.trials.rehearsal import rehearse

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that stopping the job ends its engine
    return JobStatus(verdict=rehearse(machine, order["inventory"], job["label"], progress))


_BODIES: dict[JobKind, Callable[[Machine, Any, _Order, Progress], JobStatus]] = {
    "build": _build,
    "checkpoint": _download,
    "check": _check,
    "rehearsal": _rehearse,
}
