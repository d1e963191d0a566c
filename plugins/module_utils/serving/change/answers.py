"""Which cases each release got right, so that a later one can be held to that."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.gates import GateResult
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import Named, Release, StoredRelease, is_trial
from ..generation.history import lineage
from ..generation.state import load_state
from ..release.store import load_releases, note_observed, observed

Answers = dict[str, dict[str, bool]]  # by gate, and by the case's key
_OWN_CASES = "evals"


def note_answers(machine: Machine, release: Release, result: GateResult) -> None:
    """Keep the outcome of a gate that passed on the engine itself."""
    outcomes = {case["key"]: case["passed"] for case in result["cases"] if case.get("key")}
    if outcomes and result["passed"] and result["stage"] == "direct":
        answers = observed(machine, release.id).get("answers", {})
        note_observed(machine, release.id, Observed(answers={**answers, result["gate"]: outcomes}))


def earlier_answers(machine: Machine, release: Release) -> Answers:
    """Those of the last committed release of the same checkpoint.

    The user's own cases are those of the service's live release, whatever its checkpoint.
    """
    state, releases = load_state(machine), load_releases(machine)
    found: Answers = {}
    for generation in lineage(state, state.current):
        for member in generation["services"].values():
            if _have_one_checkpoint(release, releases.get(member["release"])):
                found = {**_answers_of(machine, member["release"]), **found}
    found.pop(_OWN_CASES, None)
    live = state.current["services"].get(release.service)
    if live:
        found[_OWN_CASES] = _answers_of(machine, live["release"]).get(_OWN_CASES, {})
    return found


def _answers_of(machine: Machine, release_id: str) -> Mapping[str, dict[str, bool]]:
    return observed(machine, release_id).get("answers", {})


def _have_one_checkpoint(one: Named, other: Named | None) -> bool:
    if not (isinstance(one, StoredRelease) and isinstance(other, StoredRelease)):
        return False
    by = "path" if is_trial(one) else "identity"  # a comparison's variant is given an identity of its own
    return one.checkpoints["model"].get(by) == other.checkpoints["model"].get(by)
