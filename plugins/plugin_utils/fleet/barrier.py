"""Keeping the hosts of one multi-node model in step."""

from __future__ import annotations

from ...module_utils.base.errors import HearthError
from ...module_utils.model.protocol import NextStep
from .run import FAILING, Fleet, Outcome, Phase

FINAL = ("approve", "commit")
CHECKED = "checked the way back"


def require_company(phase: Phase, others: Fleet) -> None:
    """Raises when a promotion has failed on another of the model's hosts."""
    for name, other in others.items():
        if phase is Phase.PROMOTE and other.outcome in FAILING:
            raise HearthError(f"{name}, which serves the same model, did not get through. All its hosts go back.")


def unchecked(ranks: Fleet) -> list[str]:
    """The hosts that have yet to check their way back. Raises if one has found that it cannot go."""
    waiting = [name for name, other in ranks.items() if CHECKED not in other.arrived]
    for name in waiting:
        if ranks[name].outcome in FAILING:
            raise HearthError(f"{name}, which serves the same model, cannot go back. So none of its hosts does.")
    return waiting


def awaited(step: NextStep, phase: Phase, others: Fleet) -> list[str]:
    """The hosts that this step must wait for."""
    require_company(phase, others)
    if phase is Phase.PROMOTE and step["action"] in FINAL:
        return [name for name, other in others.items() if step["action"] not in other.arrived]
    if not step["cluster"] or step["action"] not in ("drain", "stop", "start"):
        return []
    ranks = step["cluster"]["hosts"]
    # Rank 0 stops first, since the others wait for it; and nobody starts while an old rank could still join.
    must_have_stopped = ranks if step["action"] == "start" else ranks[:1]
    return [
        name
        for name, other in others.items()
        if name in ranks
        and (other.phase is not Phase.DONE or (phase is Phase.ROLLBACK and other.outcome is Outcome.COMMITTED))
        and (other.phase is not phase or (name in must_have_stopped and step["service"] in other.stops))
    ]
