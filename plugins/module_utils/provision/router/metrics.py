"""The host's own facts, in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...base.layout import Layout
from .places import Places, write_for_router


def write_metrics(layout: Layout, facts: Mapping[str, Any]) -> None:
    """Replace the generation, its aliases and the results of its gates, as /metrics shows them."""
    wanted = {f'{{alias="{_label(alias)}"}}': 1 for alias in facts["aliases"]}
    passed, blocking, times = {}, {}, {}
    for run in facts["gates"]:
        labels = f'{{service="{_label(run["service"])}",gate="{_label(run["gate"])}"}}'
        passed[labels], blocking[labels], times[labels] = int(run["passed"]), int(run["blocking"]), run["time"]
    lines = [
        *_gauge("hearth_generation", "The generation that serves.", {"": facts["generation"]}),
        *_gauge("hearth_alias_wanted", "An alias of a service that is meant to run.", wanted),
        *_gauge("hearth_gate_passed", "Whether the release that serves passed the gate when it last ran.", passed),
        *_gauge("hearth_gate_blocking", "Whether a failure of the gate refuses a release.", blocking),
        *_gauge("hearth_gate_timestamp_seconds", "When the gate last ran.", times),
    ]
    write_for_router(Places.of(layout).metrics, "\n".join(lines) + "\n")


def write_hosts(places: Places, answering: Mapping[str, bool]) -> None:
    """Replace what a balancer's /metrics shows of its hosts."""
    samples = {f'{{host="{_label(name)}"}}': int(is_up) for name, is_up in answering.items()}
    lines = _gauge("hearth_balancer_host_up", "Whether the host's router answers the balancer.", samples)
    write_for_router(places.metrics, "\n".join(lines) + "\n")


def _label(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _gauge(name: str, meaning: str, samples: Mapping[str, float]) -> list[str]:
    head = [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
    return head + [f"{name}{labels} {value}" for labels, value in sorted(samples.items())]
