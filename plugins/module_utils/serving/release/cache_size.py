"""The hierarchical cache keeps its budget: `sizing` before a start, `allocation` after it, `disk` while it runs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...model.checkpoint import FoundCheckpoint
from ...model.specs import ServiceSpec
from ...provision.checkpoint import api as checkpoints
from ...sglang.hicache.sizing import Sizing

__all__ = ["Sizing", "size"]


def size(
    service: ServiceSpec,
    gpus: list[str],
    version: str | None,
    found: Mapping[str, FoundCheckpoint],
    store: Path,
    settings: Mapping[str, Any],
) -> Sizing | None:
    """Fit a service's hierarchical cache to its budget.

    `found` has the model and any draft, each with its pinned `spec`. Downloads no weights.

    None for a service with no cache, and while its cards or its model cannot be seen, which other checks report.
    """
    if service["cache"] is None or gpus == ["all"]:
        return None

    from ...sglang.fit.model import Model  # which a survey needs only for a cache

    def shape(role: str) -> Model:
        needed = service["cache"] and role in found  # with no share, there is nothing to fit
        return Model(checkpoints.describe(found[role]["spec"], store, settings)["config"] if needed else {}, {})

    try:
        return Sizing(service, len(gpus) or 1, version, shape("model"), shape("draft"))
    except HearthError:
        return None
