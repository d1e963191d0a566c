"""From what the trials found to the record of a comparison, with its winner. Pure."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ...module_utils.base.system.secrets import scrub_record
from ...module_utils.model.comparison import LIVE, Load, Result
from ...module_utils.model.fidelity import GATE as FIDELITY
from ...module_utils.proof import figures
from ...module_utils.proof.fidelity import words
from ...module_utils.sglang.resolved.comparison import changed
from ...module_utils.sglang.resolved.settings import pool_tokens

LIMITS = ("max_ttft_p50_s", "max_ttft_p95_s", "max_itl_p50_s", "max_itl_p95_s", "min_caller_tok_s")
Record = dict[str, Any]


def record(results: Sequence[Result], load: Load, limits: Mapping[str, float], entries: Mapping[str, Any]) -> Record:
    """A comparison that did not reach its end has no winner."""
    live = next(each for each in results if each["name"] == LIVE)
    variants = {each["name"]: _variant(each, live, limits) for each in results}
    peaks = {name: peak for name, each in variants.items() if (peak := _peak(each))}
    complete = all(each["ended"] for each in results)
    best = max(peaks, key=lambda name: peaks[name]["output_tok_s"], default=None) if complete else None
    shape = {"own_prompts": len(load["prompts"])} if load["prompts"] else {"prompt_tokens": load["prompt_tokens"]}
    return {
        "complete": complete,
        "best": best,
        "best_concurrency": peaks[best]["concurrency"] if best else None,
        "tied": [name for name, peak in peaks.items() if best and name != best and overlap(peak, peaks[best])],
        "gain": peaks[best]["output_tok_s"] / peaks[LIVE]["output_tok_s"] - 1 if best and LIVE in peaks else None,
        "adopt": _adoption(entries[best]) if best and best != LIVE else None,
        "limits": dict(limits),
        "load": {**shape, "output_tokens": load["output_tokens"], "concurrency": load["concurrency"]},
        "variants": variants,
    }


def overlap(one: Record, other: Record) -> bool:
    """Whether two levels cannot be told apart."""
    return bool(abs(one["output_tok_s"] - other["output_tok_s"]) <= one["margin_tok_s"] + other["margin_tok_s"])


def _variant(result: Result, live: Result, limits: Mapping[str, float]) -> Record:
    """A variant that failed has no figures: how fast it was wrong is of no use."""
    status = "failed" if result["failure"] else "passed" if result["ended"] else "not run"
    rounds = result["rounds"] if status == "passed" else {}
    levels = [figures.level(int(callers), each, result["bandwidth_limit"]) for callers, each in rounds.items()]
    differences = changed(live["resolved"], result["resolved"], set())
    numbers = result.get("fidelity", {})  # an earlier version may have begun the comparison
    has_moved = any(each["gate"] == FIDELITY and each["status"] == "failed" for each in result["gates"])
    for level in levels:
        level["misses"] = _misses(level, limits)
        if has_moved:  # even if that gate is advisory
            level["misses"].append(FIDELITY)
    return {
        "status": status,
        "shift": words.largest(numbers),
        "fidelity": numbers,
        "cause": result["failure"],
        "log": result["log"],
        "resumed": result["resumed"],
        "gpus": result["gpus"],
        "cards": result["cards"],
        "start_s": result["start_seconds"],
        "kv_tokens": pool_tokens(result["resolved"]),
        "resolved": result["resolved"],
        "notes": result["notes"],
        "resolved_unlike_live": {name: [before, now] for name, before, now in differences},
        "gates": result["gates"],
        "levels": sorted(levels, key=lambda it: it["concurrency"]),
    }


def _misses(level: Record, limits: Mapping[str, float]) -> list[str]:
    """Why it does not count. A figure that could not be measured keeps no limit."""
    missed = ["errors"] if level["errors"] else []
    for name, limit in limits.items():
        bound, _underscore, figure = name.partition("_")
        if level[figure] is None or (level[figure] > limit if bound == "max" else level[figure] < limit):
            missed.append(name)
    return missed


def _peak(variant: Record) -> Record | None:
    return max(
        (each for each in variant["levels"] if not each["misses"]), key=lambda it: it["output_tok_s"], default=None
    )


def _adoption(entry: Mapping[str, Any]) -> str:
    plain = scrub_record(json.loads(json.dumps(entry)))
    return yaml.safe_dump([plain], sort_keys=False, allow_unicode=True, default_flow_style=None, width=116)
