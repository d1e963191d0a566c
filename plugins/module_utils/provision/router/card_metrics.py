"""The guard's part of /metrics."""

from __future__ import annotations

from collections.abc import Collection, Mapping


def render_card_metrics(users: Mapping[str, list[str]], dead: Collection[str]) -> str:
    """`users` has the services on each card. Neither a UUID nor a service's name holds anything to escape."""
    lines = [
        "# HELP hearth_gpu_healthy Whether the driver shows a started service's card, with no fault.",
        "# TYPE hearth_gpu_healthy gauge",
    ]
    for uuid, services in users.items():
        for service in services:
            lines.append(f'hearth_gpu_healthy{{service="{service}",uuid="{uuid}"}} {int(uuid not in dead)}')
    return "\n".join(lines) + "\n"
