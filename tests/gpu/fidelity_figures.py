"""Score the fidelity stages of a record of `make gpu` with today's limits: python -m tests.gpu.fidelity_figures FILE"""

import json
import sys
from pathlib import Path

from plugins.module_utils.proof.fidelity import shift, words


def kept(result):
    """The figures of a result, and none of its words."""
    cases = {case["name"]: case["metrics"] for case in result["cases"] if case["metrics"]}
    failed = [case["name"] for case in result["cases"] if not case["passed"]]
    return {**{name: result[name] for name in ("status", "seconds", "metrics")}, "cases": cases, "failed": failed}


def share_of_limit(run):
    """Of the measure that comes nearest to its limit."""
    noise = run["metrics"]["reference_noise"]
    measures = {place: case for place, case in run["cases"].items() if place in words.PLACES}
    return max(case["shift"] / shift.limit(noise, place, case["tokens"]) for place, case in measures.items())


def is_alarm(run):
    return share_of_limit(run) > 1 or bool(set(run["failed"]) - set(words.PLACES))


def lines(stages):
    harmless = []
    for stage, found in stages.items():
        for name, run in found.get("unasked", {}).items():
            verdict = "blocked" if is_alarm(run) else "MISSED"
            yield f"{stage}: {name}: {verdict}, at {share_of_limit(run):.1f} of its limit, in {run['seconds']:.0f} s"
        for name, runs in found.get("harmless", {}).items():
            harmless += runs
            yield f"{stage}: {name}: at most {max(map(share_of_limit, runs)):.2f} of its limit"
    yield f"False alarms: {sum(map(is_alarm, harmless))} in {len(harmless)}"


if __name__ == "__main__":
    print("\n".join(lines(json.loads(Path(sys.argv[1]).read_text())["stages"])))
