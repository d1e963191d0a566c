"""Keeping the hosts of one multi-node model in step.

Each host's page of the board says its `phase` (forward or back), the services that it has still to `stop`, whether it
has `arrived` at its approval or commit, and its `outcome` once it is done.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from .schedule import Notes

FINAL = ("approve", "commit")


def stops_left(steps: Sequence[Mapping[str, Any]]) -> list[str]:
    return [step["service"] for step in steps if step["action"] == "stop" and step.get("cluster")]


def require_company(phase: str, others: Notes) -> None:
    """Raises when a promotion has failed on another of the model's hosts."""
    for name, note in others.items():
        if phase == "forward" and note.get("outcome") in ("failed", "lost", "not started"):
            raise HearthError(f"{name}, which serves the same model, did not get through. All its hosts go back.")


def awaited(step: Mapping[str, Any], phase: str, others: Notes) -> list[str]:
    """The hosts that this step must wait for."""
    require_company(phase, others)
    if phase == "forward" and step["action"] in FINAL:
        return [name for name, note in others.items() if step["action"] not in note.get("arrived", [])]
    if not step.get("cluster") or step["action"] not in ("drain", "stop", "start"):
        return []
    ranks = step["cluster"]["hosts"]
    # Rank 0 stops first, since the others wait for it; and nobody starts while an old rank could still join.
    must_have_stopped = ranks if step["action"] == "start" else ranks[:1]
    return [
        name
        for name, note in others.items()
        if name in ranks
        and not note.get("done")
        and (note.get("phase") != phase or (name in must_have_stopped and step["service"] in note["stops"]))
    ]
