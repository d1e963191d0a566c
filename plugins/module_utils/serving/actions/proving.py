"""The actions that judge a running engine: its gates, and a comparison's load."""

from __future__ import annotations

from typing import cast

from ...base.errors import HearthError
from ...model.comparison import Load, Round
from ...model.gates import Stage
from ...proof import figures
from ..change.checks import direct_target
from .step_run import StepRun
from .subjects import Variant

WARM_UP_TOKENS = 32
DYING_SECONDS = 15


def prove(run: StepRun) -> None:
    """Warm the engine up, look at the settings that it resolved, and run its checks on its own port."""
    machine, release = run.machine, run.release
    _note_process(run)
    if run.subject.needs_warming and not run.cursor.get("checks"):
        if release.gpus:  # on a CPU it would take minutes, and there are no kernels to wait for
            machine.engines.warm_up(direct_target(machine, release), machine.config.stall_timeout)
            run.require_same_process("on its first requests")
        try:
            resolved = machine.engines.resolved(release)
        except HearthError:
            _await_end(run, "on its first requests")
            raise
        for note in run.subject.judge_resolved(resolved):
            run.say(f"Note: {note}")
    _run_checks(run, "direct")


def prove_routed(run: StepRun) -> None:
    """Run its checks through the router."""
    _note_process(run)
    run.machine.router.ensure_running(run.machine.layout)
    _run_checks(run, "routed")


def recheck(run: StepRun) -> None:
    """See that a variant still answers rightly after its load."""
    _run_checks(run, "direct", when=" after its load")


def _note_process(run: StepRun) -> None:
    """The proof holds for one process: the one that this change started, or else the one that runs now."""
    invocation = run.machine.servers.inspect(run.release).invocation
    run.change.invocations.setdefault(run.release.id, invocation)


def _await_end(run: StepRun, when: str) -> None:
    """After a failed request. An engine that crashes closes its port before its unit is seen to end."""
    clock = run.machine.clock
    give_up = clock.monotonic() + DYING_SECONDS
    run.require_same_process(when)
    while run.machine.servers.port_is_free(run.release.port) and clock.monotonic() < give_up:
        clock.sleep(0.2)
        run.require_same_process(when)


def _run_checks(run: StepRun, stage: Stage, when: str = "") -> None:
    checks = run.subject.checks(stage)
    first = run.cursor.get("checks", 0)
    for number in range(first, len(checks)):
        if number > first and run.is_due_to_pause():
            run.cursor["checks"] = number
            run.paused = True
            return
        result = checks[number]()
        run.subject.note_gate(result)
        during = f"during the {result['gate']} gate{when}"
        if not result["passed"]:
            _await_end(run, during)
        run.require_same_process(during)
        run.subject.judge_gate(result)
        if result["status"] != "not_applicable":  # those are listed at the end, with their reasons
            run.say(*result["msg"].splitlines())


def measure(run: StepRun) -> None:
    """Load a variant at each concurrency, until its figures are steady."""
    variant = cast(Variant, run.subject)
    load = variant.load
    warm_up = load.copy()
    warm_up["requests"] = 1
    warm_up["output_tokens"] = min(WARM_UP_TOKENS, load["output_tokens"])
    for callers in load["concurrency"]:
        rounds = variant.result["rounds"].setdefault(str(callers), [])
        while not figures.is_enough(rounds, load["repeats"]):
            if run.is_due_to_pause():
                run.paused = True
                return
            if not rounds:  # a batch of this size may compile kernels
                _round(run, variant, warm_up, callers)
            measured = _round(run, variant, load, callers)
            rounds.append(measured)
            line = f"{callers} at once: {figures.throughput(measured):,.1f} tok/s"
            if measured["errors"]:
                line += f", {measured['errors']} errors: {measured['error']}"
            run.say(line)


def _round(run: StepRun, variant: Variant, load: Load, callers: int) -> Round:
    machine, release = run.machine, variant.release
    machine.engines.becomes_idle(release)  # empties its prefix cache, and resets its accept length
    measured = machine.engines.load(direct_target(machine, release), load, callers)
    run.require_same_process(f"under load, at a concurrency of {callers}")
    if measured["errors"] == measured["requests"]:
        raise HearthError(f"It answered no request at a concurrency of {callers}: {measured['error']}")
    return measured
