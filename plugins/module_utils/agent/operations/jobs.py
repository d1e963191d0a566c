"""Builds, downloads, checks and rehearsals, each in a transient unit: they run side by side and outlive SSH."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import digest, read_record, write_record
from ...base.layout import Layout, agent_command
from ...base.progress import Progress
from ...base.system.systemd import journal, show
from ...model.machine import Machine
from ...model.protocol import AwaitJobs, Caller, Inventory, JobStatus, StartJobs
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


def needed(machine: Machine, inventory: Inventory, binding: Binding) -> dict[str, dict[str, Any]]:
    """The jobs that the candidates wait for, by id. Services that share a build or a checkpoint share its job."""
    jobs: list[dict[str, Any]] = []
    rehash = inventory["settings"]["checkpoint"].get("verify") == "full"
    unproven = _unproven(machine, binding)
    for each in binding.candidates:
        integrity, unasked = binding.integrity(each), _is_to_be_asked(each, each in unproven)
        if each.build is None or not integrity.recorded or unasked:
            label = build_in_words(each.identity)
            jobs.append({"kind": "build", "label": label, "asked": each.service["engine"], "pinned": each.engine})
            jobs[-1].update(build=each.build_id, cuda_home=each.cuda_home, built=bool(each.build))
            jobs[-1].update(edited=integrity.describe(), unasked=unasked)
        for found in each.checkpoints.values():
            if "repo" in found["spec"] and (rehash or not found["ready"]):
                label = f"{found['spec']['repo']}@{found['spec']['revision'][:12]}"
                jobs.append({"kind": "checkpoint", "label": label, "asked": found["asked"], "pinned": found["spec"]})
        models = [found for found in each.checkpoints.values() if not found["spec"].get("adapter")]
        awaited = any("repo" in found["spec"] and not found["ready"] for found in models)
        on_own_cards = each.identity.gpus and not each.identity.cluster and each.service["state"] == "started"
        if awaited and on_own_cards and inventory["config"]["rehearse"]:
            jobs.append({"kind": "rehearsal", "label": each.service["name"], "pinned": each.identity.id})
    if unproven:
        label = ", ".join(dict.fromkeys(each.service["name"] for each in unproven))
        jobs.append({"kind": "check", "label": label, "pinned": [each.identity.id for each in unproven]})
    return {f"{job['kind']}-{digest(job['pinned'])}": job for job in jobs}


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
    jobs = {
        name: job
        for name, job in needed(machine, inventory, binding).items()
        if job["kind"] == request.kind and (request.only is None or job.get("build") in request.only)
    }
    if jobs and installed_agent(layout) is None:
        raise HearthError("Builds and downloads need the guard's code on the host. Run the role sglang_service first.")
    running = _running(list(jobs))
    env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    for job_id, job in jobs.items():
        if job_id not in running:
            order = {**job, "inventory": inventory, "env": env, "packages": packages.get(job.get("build", ""), [])}
            write_record(_path(layout, job_id, "order"), order, mode=0o600)  # may hold a token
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
    order = read_record(_path(layout, job_id, "order")) or {}
    _path(layout, job_id, "order").unlink()
    os.environ.update(order["env"])
    status: dict[str, Any] = {"label": order["label"], "stage": "", "time": 0}

    def progress(stage: str, done: int = 0, total: int = 0) -> None:
        if stage != status["stage"] or time.monotonic() - status["time"] > 0.5:
            status.update(stage=stage, done=done, total=total, time=time.monotonic())
            write_record(_path(layout, job_id, "status"), dict(status))

    body = {"build": _build, "checkpoint": _download, "check": _check, "rehearsal": _rehearse}[order["kind"]]
    try:
        status.update(body(machine, order, progress))
    except (HearthError, OSError) as error:
        status.update(error=str(error))
    write_record(_path(layout, job_id, "status"), {**status, "ended": True})
    return 1 if status.get("error") else 0


def _build(machine: Machine, order: dict[str, Any], progress: Progress) -> JobStatus:
    from ...provision.build import asking

    settings, refresh = dict(order["inventory"]["settings"]["sglang_build"]), order["inventory"]["update_pins"]
    settings["cuda_home"] = settings["cuda_home"] or order["cuda_home"]
    settings["constraints"] = [*settings["constraints"], *order["packages"]]
    build = build_api.ensure(order["asked"], machine.layout, settings, progress, order["pinned"], refresh)
    packages = {build["id"]: build["packages"]} if is_unlocked(order["pinned"]) else {}
    asked = order["unasked"] and asking.ask(machine.layout, build["id"], settings)
    return JobStatus(changed=build["changed"] or asked, packages=packages, lines=build["repairs"])


def _download(machine: Machine, order: dict[str, Any], progress: Progress) -> JobStatus:
    store, settings = machine.layout.checkpoints, order["inventory"]["settings"]["checkpoint"]
    done = checkpoints.ensure(order["asked"], store, settings, progress, order["pinned"]["revision"])
    return JobStatus(changed=done["changed"], lines=done.get("lines", []))


def _check(machine: Machine, order: dict[str, Any], progress: Progress) -> JobStatus:
    from .engine_checks import check

    progress("running SGLang's own checks")
    binding = _bind(machine, order["inventory"])
    warnings = check(machine, order["inventory"], binding, _unproven(machine, binding))
    return JobStatus(verdict="nothing is refused" if warnings else "SGLang's own checks passed", lines=warnings)


def _rehearse(machine: Machine, order: dict[str, Any], progress: Progress) -> JobStatus:
    from ...serving.trials.rehearsal import rehearse

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that stopping the job ends its engine
    return JobStatus(verdict=rehearse(machine, order["inventory"], order["label"], progress))
