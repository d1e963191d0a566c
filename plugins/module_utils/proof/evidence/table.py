"""The short table that ends a play."""

from __future__ import annotations

from .attempt import (
    Record,
    duration,
    engine_notes,
    gate_count,
    gate_verdict,
    gate_words,
    headline,
    items,
    printable,
    speed_of,
    speed_words,
)

LONGEST_NOTE = 240


def table(attempt: Record, reasons: bool = True) -> list[str]:
    """A headline, a row for each gate, then speed, waivers, what went wrong, and the engines' notes.

    Without `reasons`, why a blocking gate failed is left to the error that follows.
    """
    services = items(attempt, "services")
    stages = list(dict.fromkeys(_stage(gate) for service in services for gate in items(service, "gates")))
    rows = [["service", "gate", *stages]]
    notes: list[str] = []
    for service in services:
        results: dict[str, dict[str, str]] = {}
        for gate in items(service, "gates"):
            words = "FAILED" if gate_verdict(gate) == "failed" else gate_words(gate)
            cell = " ".join(filter(None, (words, gate_count(gate), _in_brackets(duration(gate.get("seconds"))))))
            results.setdefault(gate.get("gate") or "", {})[_stage(gate)] = cell
        for name, cells in results.items():
            rows.append([_line(service.get("name")), _line(name), *(cells.get(stage, "-") for stage in stages)])
        notes += _notes(service, reasons)
    notes += [_line(f"Note on {note}", None) for note in engine_notes(attempt)]
    return [_line(headline(attempt)), *(grid(rows) if stages else ["No gate ran."]), *notes]


def grid(rows: list[list[str]]) -> list[str]:
    """The rows as lines, with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def _notes(service: Record, reasons: bool) -> list[str]:
    name, speed, notes = service.get("name") or "server", speed_of(service), []
    if speed:
        notes.append(_line(f"{name}: {speed_words(speed)}"))
    told = ("advisory", "not applicable", *(["failed"] if reasons else []))
    for gate in items(service, "gates"):
        where = f"{name} {gate.get('gate')}"
        if gate_verdict(gate) in told and gate.get("msg"):
            message = str(gate["msg"])
            if gate.get("gate") == "speed":  # it quotes no model, and ends with what differs
                notes += [_line(f"{name}: {line}", None) for line in message.splitlines()]
            else:
                notes.append(_line(f"{name}: {message}"))
        elif gate_verdict(gate) in ("passed", "waived", "limit"):
            notes += [_line(f"{where}: {line}") for line in items(gate, "left_out")]
            notes += [_line(f"{where}: {line}", None) for line in items(gate, "remarks")]
        waived = [case for case in items(gate, "cases") if case.get("waived")]
        notes += [_line(f"{where}: {case.get('name')} waived: {case['waived']}") for case in waived]
    return list(dict.fromkeys(notes))


def _stage(gate: Record) -> str:
    return str(gate.get("stage") or "result")


def _in_brackets(text: str) -> str:
    return f"({text})" if text else ""


def _line(value: object, longest: int | None = LONGEST_NOTE) -> str:
    text = " ".join(printable(value).split())
    return text if longest is None or len(text) <= longest else f"{text[: longest - 3]}..."
