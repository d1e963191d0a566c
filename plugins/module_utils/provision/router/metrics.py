"""The host's own facts, in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...base.layout import Layout
from .places import Places, write_for_router


def write_metrics(layout: Layout, facts: Mapping[str, Any]) -> None:
    """Replace the generation and gate results that /metrics shows. Of a gate listed twice, the later run counts."""
    runs = sorted(facts.get("gates") or [], key=lambda run: run.get("time") or 0)
    last = {f'{{service="{_label(run["service"])}",gate="{_label(run["gate"])}"}}': run for run in runs}
    lines = [
        *_gauge("hearth_generation", "The committed generation.", {"": facts.get("generation") or 0}),
        *_gauge(
            "hearth_gate_passed",
            "Whether the gate passed when it last ran.",
            {labels: int(bool(run["passed"])) for labels, run in last.items()},
        ),
        *_gauge(
            "hearth_gate_timestamp_seconds",
            "When the gate last ran.",
            {labels: run.get("time") or 0 for labels, run in last.items()},
        ),
    ]
    write_for_router(Places.of(layout).metrics, "\n".join(lines) + "\n")


def _label(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _gauge(name: str, meaning: str, samples: Mapping[str, float]) -> list[str]:
    head = [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
    return head + [f"{name}{labels} {value}" for labels, value in sorted(samples.items())]
