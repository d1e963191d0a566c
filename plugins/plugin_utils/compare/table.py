"""A comparison in words: its table, its winner and its remarks. The page shows the same."""

from __future__ import annotations

from typing import Any

from ...module_utils.model.comparison import LIVE
from ...module_utils.proof.evidence.attempt import printable
from ...module_utils.proof.fidelity import words
from .verdict import Record

HEADS = (
    *("variant", "callers", "tok/s in all", "tok/s each", "first token ms", "between ms"),
    *("errors", "accept", "of limit", "shift", "KV pool", "start s", "verdict"),
)
LEGEND = (
    "Times are p50 / p95. After ± stands the 95 % margin. 'of limit' is a caller's share of the bandwidth limit. "
    "'shift' is how far the model's numbers moved."
)
LONGEST_CAUSE = 400


def _figure(value: Any, style: str, scale: float = 1) -> str:
    return "-" if value is None else format(value * scale, style)


def _pair(level: Record, name: str, style: str) -> str:
    return " / ".join(_figure(level[f"{name}_{share}_s"], style, 1000) for share in ("p50", "p95"))


def rows(record: Record) -> list[list[str]]:
    found = []
    for name, variant in record["variants"].items():
        once = [
            _figure(variant["shift"], ".4f"),
            _figure(variant["kv_tokens"], ",.0f"),
            _figure(variant["start_s"], ".0f"),
        ]
        if not variant["levels"]:
            found.append([name, *["-"] * 8, *once, variant["status"].replace("failed", "FAILED")])
        for level in variant["levels"]:
            best = (name, level["concurrency"]) == (record["best"], record["best_concurrency"])
            found.append(
                [
                    name,
                    str(level["concurrency"]),
                    f"{level['output_tok_s']:,.0f} ± {level['margin_tok_s']:,.0f}",
                    _figure(level["caller_tok_s"], ",.1f"),
                    _pair(level, "ttft", ",.0f"),
                    _pair(level, "itl", ",.1f"),
                    str(level["errors"]),
                    _figure(level["accept_length"], ".2f"),
                    _figure(level["bandwidth_share"], ".0%"),
                    *once,
                    "BEST" if best else f"out: {', '.join(level['misses'])}" if level["misses"] else "",
                ]
            )
    return found


def shape(record: Record) -> str:
    load = record["load"]
    if "own_prompts" in load:
        return f"Load: your {load['own_prompts']} prompts, with answers of up to {load['output_tokens']} tokens."
    return f"Load: {load['prompt_tokens']} tokens in and {load['output_tokens']} out."


def remarks(variant: Record) -> list[str]:
    found = [f"FAILED. {' '.join(variant['cause'].split())[:LONGEST_CAUSE]}"] if variant["cause"] else []
    found += [
        f"Errors at {each['concurrency']} callers: {each['error']}" for each in variant["levels"] if each["errors"]
    ]
    found += [
        each["msg"].splitlines()[0] + " It is advisory."
        for each in variant["gates"]
        if each["status"] == "failed" and not variant["cause"]
    ]
    if variant["fidelity"].get("beyond_noise"):
        found.append(words.sentence(variant["fidelity"]))
    found += variant["notes"]
    if unlike := [f"{name} {before} -> {now}" for name, (before, now) in variant["resolved_unlike_live"].items()]:
        found.append(f"Resolved otherwise than {LIVE}: {'; '.join(unlike)}.")
    return found + ["It was measured before the interruption."] * variant["resumed"]


def winner(record: Record) -> list[str]:
    best, limits = record["best"], ", ".join(f"{name} {value:g}" for name, value in record["limits"].items())
    within = f" within {limits}" if limits else ""
    if not record["complete"]:
        return ["No winner yet: the comparison was interrupted. Run it again, and it resumes."]
    if best is None:
        return [f"No winner: nothing passed its gates and ran without errors{within}."]
    gain = f", {record['gain']:.1%} more than {LIVE}" if record["gain"] else ""
    found = [f"Winner{within}: {best}, at a concurrency of {record['best_concurrency']}{gain}."]
    if record["tied"]:
        advice = " So nothing here speaks for a change." if LIVE in record["tied"] else ""
        found.append(f"It cannot be told apart from {', '.join(record['tied'])}.{advice}")
    return found


def adoption(record: Record) -> str:
    return f"To adopt it, put this in place of {record['service']} in sglang_services, and run site.yml:"


def lines(record: Record) -> list[str]:
    cells = [list(HEADS), *rows(record)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    aligned = [
        [
            cell.ljust(width) if n in (0, len(HEADS) - 1) else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths))
        ]
        for row in cells
    ]
    found = [
        f"Comparison of {record['service']}. {shape(record)}",
        *("  ".join(row).rstrip() for row in aligned),
        LEGEND,
    ]
    found += [f"{name}: {text}" for name, variant in record["variants"].items() for text in remarks(variant)]
    found += ["", *winner(record)]
    if record["adopt"]:
        found += [adoption(record), *(f"  {line}" for line in record["adopt"].splitlines())]
    return [printable(line) for line in found]
