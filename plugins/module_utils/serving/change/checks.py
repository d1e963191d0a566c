"""Judging one release, directly or through the router."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Callable

from ...model.baseline import REGRESSION_CASES, Baseline
from ...model.fidelity import Yardsticks
from ...model.gates import GateResult, Stage
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import Release, StoredRelease, is_trial, url_of
from ...model.target import Target
from ...sglang import args
from ...sglang.hicache import allocation
from ...sglang.routes import closed_routes
from ..generation.state import Member
from ..release.adapters import adapters_of
from ..release.store import note_observed
from .activity import work_beside
from .answers import earlier_answers
from .routing import route_to

ALIVE_SECONDS = 300  # a first completion may compile kernels
Check = Callable[[], GateResult]  # runs one gate


def direct_target(machine: Machine, release: Release) -> Target:
    target = Target(url_of(release), release.served_name, machine.servers.key(release), kind=release.kind)
    if not isinstance(release, StoredRelease):
        return target
    return replace(
        target,
        context_length=args.context_length(release.args),
        concurrency=args.concurrency(release.args),
        model_path=release.checkpoints["model"]["path"],
        tokenizer_path=args.tokenizer_path(release.args) or release.checkpoints["model"]["path"],
        bandwidth_limit=release.bandwidth_limit,
    )


def routed_target(machine: Machine, release: Release, alias: str) -> Target:
    direct = direct_target(machine, release)
    local = machine.router.local_target(machine.layout)
    return replace(direct, url=local["url"], api_key=local["api_key"], model=alias, routed=True, model_path=None)


def liveness(machine: Machine, release: Release, member: Member, stage: Stage) -> list[Check]:
    """The checks of its identity and of one real completion; through the router, for each alias."""
    if stage == "routed" and member["aliases"]:
        targets = [routed_target(machine, release, alias) for alias in member["aliases"]]
    else:
        targets = [direct_target(machine, release)]
    return [partial(staged, stage, machine.engines.alive, target, ALIVE_SECONDS) for target in targets]


def gates(
    machine: Machine,
    release: Release,
    member: Member,
    stage: Stage,
    records: Sequence[Baseline],
    accept_slower: str | None = None,
    fidelity: Yardsticks | None = None,
) -> list[Check]:
    """The gates that the member declares for a stage."""
    from ...proof.gates import catalog
    from ...proof.gates.speed import for_estimated_limit

    checks = _cache_budget(machine, release) if stage == "direct" else []
    answers = earlier_answers(machine, release)
    decisive = False
    for gate in catalog.GATES:
        if gate not in member["gates"]:
            continue
        options = catalog.check_options(gate, member["gates"][gate])
        if "demand" in options and "demand" not in member["gates"][gate]:  # stored when every case had to pass
            options["demand"] = ["*"]
        if stage not in options["stages"]:
            continue
        if stage == "direct":
            target = direct_target(machine, release)
        elif options["alias"] in member["aliases"]:
            target = routed_target(machine, release, options["alias"])
        else:
            target = routed_target(machine, release, own_alias(release, member))
        target = replace(
            target, promised=True, records=records, accept_slower=accept_slower, answers=answers.get(gate, {})
        )
        if fidelity:
            target = replace(target, fidelity=fidelity)
        run: Callable[..., GateResult] = machine.engines.run_gate
        if gate == "speed":
            options = for_estimated_limit(options, target.bandwidth_limit)
            if release.gpu_share and records:
                run = partial(_beside_others, machine, release)
        if gate == "client" and stage == "direct" and options["cases"] and not is_trial(release):
            run = partial(_before_any_caller, machine, release, member)
        checks.append(partial(staged, stage, run, gate, target, options))
        if options["blocking"] and not options["skip"] and gate != "fidelity":  # which may not apply
            decisive = True
    # Whatever is skipped or advisory, no release and no alias goes live without having answered.
    if not decisive or (stage == "routed" and len(member["aliases"]) > 1):
        checks += liveness(machine, release, member, stage)
    return checks


def _before_any_caller(
    machine: Machine, release: Release, member: Member, gate: str, target: Target, options: Any
) -> GateResult:
    """Run the user's clients through the router, by aliases that lead to this release for them alone."""
    if not member["aliases"]:
        return machine.engines.run_gate(gate, target, options)
    machine.router.ensure_running(machine.layout)
    route = route_to(machine, release)
    route["closed"] = closed_routes(member["gates"])
    routed = routed_target(machine, release, options["alias"] or own_alias(release, member))
    with machine.router.preview(machine.layout, dict.fromkeys(member["aliases"], route)) as key:
        return machine.engines.run_gate(gate, replace(routed, api_key=key), options)


def _beside_others(machine: Machine, release: Release, gate: str, target: Target, options: Any) -> GateResult:
    """Run the speed gate on a shared card. If a neighbour worked meanwhile, only its floors hold."""
    before = work_beside(machine, release)
    result = machine.engines.run_gate(gate, target, options)
    busy = sorted(name for name, work in work_beside(machine, release).items() if work != before.get(name))
    if result["status"] != "failed" or not busy:
        return result
    result = machine.engines.run_gate(gate, replace(target, records=()), options)
    note = f"It is not compared with earlier speeds, because {', '.join(busy)} worked on the same card meanwhile."
    return {**result, "msg": f"{result['msg']} {note}"}


def own_alias(release: Release, member: Member) -> str:
    """The first alias that is the model's, not an adapter's."""
    return min(member["aliases"], key=adapters_of(release).__contains__)


def _cache_budget(machine: Machine, release: Release) -> list[Check]:
    """The check that its hierarchical cache has kept to its budget, if it has one."""
    if not isinstance(release, StoredRelease) or not release.cache:
        return []
    budget = release.cache.get("host_memory_gb")
    if not budget:
        return []

    def log() -> list[str]:
        started = machine.servers.inspect(release).started
        return machine.servers.raw_log(release, allocation.LOG_LINES, started - 1)

    return [partial(staged, "direct", allocation.check, budget, len(release.gpus) or 1, log)]


def staged(stage: Stage, judge: Callable[..., GateResult], *arguments: Any) -> GateResult:
    return {**judge(*arguments), "stage": stage}


def blocks(result: GateResult) -> bool:
    return result["status"] == "failed" and result["blocking"]


def note_speed(machine: Machine, release: Release, result: GateResult, reason: str | None) -> None:
    """Keep what the speed gate measured. Waiving a regression accepts the fall, as the reason does."""
    if not result["metrics"]:
        return
    for case in result["cases"]:
        if case["name"] in REGRESSION_CASES.values():
            reason = reason or case["waived"]
    note_observed(machine, release.id, Observed(speed=result["metrics"], accepted=reason or ""))
