"""Runs a gate within its time, and turns what it saw into a result."""

from __future__ import annotations

import fnmatch
import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...base.errors import HearthError
from ...base.system.secrets import scrub
from ...model.gates import CaseResult, GateResult, GateStatus
from ...model.target import Target
from .fault import Fault, OutOfTime, Slower, clip
from .session import Case, Session

# The case that stands for whatever did not run. It cannot be waived.
UNFINISHED = "unfinished"
_SHOWN_FAILURES = 3


def execute(name: str, run: Callable[[Session], None], target: Target, options: Mapping[str, Any]) -> GateResult:
    started, timeout = time.monotonic(), options["timeout"]
    if options["skip"]:
        return _result(name, options, started, "not_applicable", f"{name} does not apply: {options['skip']}", {}, [])
    grace = min(0.25, timeout / 20)
    session = Session(target, options, started + timeout - 2 * grace)
    stopped: list[Fault] = []

    def work() -> None:
        try:
            run(session)
        except Fault as fault:
            stopped.append(fault)
        except HearthError as error:
            stopped.append(Fault("a gate that can run", "no run", str(error)))
        except Exception as error:
            stopped.append(Fault("a reply that can be judged", repr(error), "the gate could not go on"))

    # Socket timeouts do not bound a name lookup or headers that trickle in; leaving the thread behind does.
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    worker.join(timeout - grace)
    late = OutOfTime("every case run", f"{timeout:g} s spent", "the gate timed out before its last case ended")
    fault = late if worker.is_alive() else next(iter(stopped), None)
    cases = list(session.cases)
    if fault:
        reported = any(case.fault is fault for case in cases)
        cases.append(Case(UNFINISHED, fault=late if reported else fault, ended=time.monotonic()))
    records = [_record(case, options["waive"], late, target.api_key) for case in cases]
    session.transport.hang_up()
    left_out = dict(session.not_applicable)
    remarks = [*_limit_lines(records), *session.remarks]
    notes = [*remarks, *_unmet_demands(options.get("demand") or (), records), *session.notes]
    status, msg = _verdict(name, records, options["waive"], left_out, notes)
    result = _result(name, options, started, status, msg, dict(session.metrics), records)
    result["left_out"] = _left_out_lines(left_out)
    result["remarks"] = remarks
    return result


def _result(
    name: str,
    options: Mapping[str, Any],
    started: float,
    status: GateStatus,
    msg: str,
    metrics: Mapping[str, float],
    cases: list[CaseResult],
) -> GateResult:
    return {
        "gate": name,
        "status": status,
        "passed": status == "passed",
        "blocking": options["blocking"],
        "msg": msg,
        "seconds": round(time.monotonic() - started, 3),
        "metrics": dict(metrics),
        "cases": cases,
    }


def _record(case: Case, waivers: Mapping[str, str], late: Fault, key: str | None) -> CaseResult:
    def show(value: Any, limit: int = 400) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        return clip(scrub(text, [key]), limit).encode(errors="backslashreplace").decode()

    fault = case.fault if case.ended else late
    return {
        "name": case.name,
        "passed": fault is None,
        "waived": waivers.get(case.name, case.waived) if fault and case.name != UNFINISHED else None,
        "expected": show(fault.expected if fault else case.expected),
        "got": show(fault.got if fault else case.got),
        "cause": show(fault.cause + (f" ({case.step})" if case.step else "")) if fault else "",
        "seconds": round(max(0.0, (case.ended or time.monotonic()) - case.started), 3),
        "metrics": dict(case.metrics),
        "slower": isinstance(fault, Slower),
        "limit": case.is_limit,
        "key": case.key,
        "transcript": [
            {
                "request": show(body.get("messages") or body.get("input") or body.get("prompt"), 600),
                "streamed": bool(body.get("stream")),
                "reasoning": show(reply.reasoning, 1000),
                "content": show(reply.content, 2000),
                "calls": show([vars(call) for call in reply.calls], 1000),
                "finish": show(reply.finish or "", 40),
                "written": show(reply.written, 2000) if fault else "",
            }
            for body, reply in case.exchanges
        ],
    }


def _limit_lines(cases: list[CaseResult]) -> list[str]:
    limits = [case["name"] for case in cases if case["limit"]]
    return [f"Not passed, by the model's own limit: {', '.join(limits)}."] if limits else []


def _unmet_demands(patterns: Sequence[str], cases: list[CaseResult]) -> list[str]:
    names = [case["name"] for case in cases]
    unused = [pattern for pattern in patterns if names and not fnmatch.filter(names, pattern)]
    return [f"No case ran under the demanded name: {', '.join(unused)}."] if unused else []


def _left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    """A sentence for each reason why cases do not apply."""
    names: dict[str, list[str]] = {}
    for name, reason in sorted(left_out.items()):  # cases run side by side, and end in any order
        names.setdefault(reason, []).append(name)
    return [f"Not applicable, since {reason}: {', '.join(cases)}." for reason, cases in names.items()]


def _verdict(
    name: str, cases: list[CaseResult], waivers: Mapping[str, str], left_out: Mapping[str, str], notes: list[str]
) -> tuple[GateStatus, str]:
    passed = sum(case["passed"] for case in cases)
    failures = [case for case in cases if not (case["passed"] or case["waived"] or case["limit"])]
    status: GateStatus = "failed" if failures else "passed" if passed else "not_applicable"
    lines = [f"{name} {status.replace('_', ' ')}: {passed} of {len(cases)} cases passed."]
    for case in failures[:_SHOWN_FAILURES]:
        expected, got = (clip(" ".join(text.split()), 200) for text in (case["expected"], case["got"]))
        lines.append(f"{case['name']}: {case['cause']}. Expected: {expected}. Got: {got}")
    if failures[_SHOWN_FAILURES:]:
        lines.append(f"Also failed: {', '.join(case['name'] for case in failures[_SHOWN_FAILURES:])}.")
    lines += [f"{case['name']} is waived: {case['waived']}" for case in cases if case["waived"]]
    lines += _left_out_lines(left_out)
    unused = sorted(set(waivers) - set(left_out) - {case["name"] for case in cases})
    if unused:
        lines.append(f"No case ran under the waived name: {', '.join(unused)}.")
    return status, "\n".join(lines + notes)
