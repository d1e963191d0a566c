"""The words that every report uses for an attempt. Any key may be absent or None."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

Record = Mapping[str, Any]
Verdict = Literal["passed", "waived", "limit", "failed", "advisory", "not applicable"]
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def items(record: Record, key: str) -> list[Any]:
    return list(record.get(key) or [])


def metrics(record: Record) -> Record:
    return record.get("metrics") or {}


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value)


def printable(value: Any) -> str:
    """Spell out what XML or UTF-8 cannot hold, and what would steer a terminal or reorder text."""
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", "" if value is None else str(value))


def case_verdict(case: Record) -> Verdict:
    """A limit is a mistake of the model's own, which blocks nothing."""
    if case.get("waived"):
        return "waived"
    if case.get("limit"):
        return "limit"
    return "passed" if case.get("passed") else "failed"


def gate_verdict(gate: Record) -> Verdict:
    """Waived and limit mean passed but for such cases. Advisory means failed without blocking."""
    status = gate.get("status") or ("passed" if gate.get("passed") else "failed")
    if status == "not_applicable":
        return "not applicable"
    if status != "passed":
        return "advisory" if gate.get("blocking") is False else "failed"
    verdicts = set(map(case_verdict, items(gate, "cases")))
    if "waived" in verdicts:
        return "waived"
    return "limit" if "limit" in verdicts else "passed"


def gate_words(gate: Record) -> str:
    words = {"advisory": "failed (advisory)", "waived": "passed with waiver", "limit": "passed with limits"}
    return words.get(gate_verdict(gate), gate_verdict(gate))


def gate_count(gate: Record) -> str:
    verdicts = [case_verdict(case) for case in items(gate, "cases")]
    return f"{verdicts.count('passed')}/{len(verdicts)}" if verdicts else ""


def speed_of(service: Record) -> Record:
    """The figures of the speed gate; the direct ones if it ran at both stages."""
    gates = [gate for gate in items(service, "gates") if gate.get("gate") == "speed"]
    measured = [gate for gate in gates if is_number(metrics(gate).get("decode_tok_s"))]
    return metrics(min(measured, key=lambda gate: gate.get("stage") == "routed", default={}))


def speed_words(speed: Record) -> str:
    parts = {
        "decode_tok_s": "decode {decode_tok_s:.1f} tok/s",
        "ttft_s": "first token {ttft_s:.2f} s",
        "bandwidth_share": "{bandwidth_share:.0%} of the memory-bandwidth limit",
        "total_tok_s": "{total_tok_s:.0f} tok/s in all for {concurrency:.0f} callers",
    }
    return ", ".join(words.format_map(speed) for key, words in parts.items() if is_number(speed.get(key)))


def engine_notes(attempt: Record) -> list[str]:
    """What the engines did unasked. They are private: a note may quote any flag's value."""
    return [f"{each.get('name')}: {note}" for each in items(attempt, "services") for note in items(each, "notes")]


def model_of(service: Record) -> str:
    checkpoint = service.get("checkpoint") or {}
    return str(checkpoint.get("repo") or checkpoint.get("path") or service.get("served_name") or "")


def cards_of(service: Record) -> str:
    names = [str(gpu.get("name") or "GPU") for gpu in items(service, "gpus")]
    return ", ".join(f"{names.count(name)} x {name}" for name in sorted(set(names)))


def headline(attempt: Record) -> str:
    kind = {"verify": "verification"}.get(attempt.get("kind", ""), attempt.get("kind") or "attempt")
    link = "to" if kind == "rollback" else "of"
    generation = "" if attempt.get("generation") is None else f" {link} generation {attempt['generation']}"
    outcome = "waiting for approval" if attempt.get("outcome") == "pending" else attempt.get("outcome") or "unfinished"
    return f"{kind.capitalize()}{generation}: {outcome}"


def moment(seconds: Any) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds)) if is_number(seconds) else ""


def duration(seconds: Any) -> str:
    if not is_number(seconds):
        return ""
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
