"""How each release that a promotion replaces could wait on standby, or why it cannot. Reads only."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, cast

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.fit import Estimate
from ...model.gpus import Card
from ...model.machine import Machine
from ...model.release import Release, StoredRelease
from ...model.specs import ServiceSpec
from ...sglang.sleep import EVERYTHING, POOLS, can_sleep
from .binding import Candidate
from .sleepers import Rest

# CUDA's context, graphs and workspaces stay on the card: 1 GB for a small model, and up to 4.8 GB for one of 35 GB.
RESIDUE, RESIDUE_PER_WEIGHT = 2_500_000_000, 0.07
# A release sizes its pools once, from what is free as it starts. These are the shares of them that it must keep.
KEPT_BESIDE_WEIGHTS, KEPT_AT_LEAST = 0.9, 0.5
Estimator = Callable[[int], Estimate]  # the successor's fit, with so many bytes of each card taken


class Choice(NamedTuple):
    rest: Rest | None
    why_not: str = ""


def choose(
    machine: Machine,
    old: Release,
    new: Candidate,
    cards: Sequence[Card],
    taken: Collection[str],
    estimate: Estimator,
    room: bool = False,
) -> Choice:
    """Choose how the old release waits while the new one serves.

    `cards` are the old release's, and `taken` are those that other services want, or that must be idle.
    `room` says that its share fits beside all that is wanted.
    """
    successor = new.identity.id
    if not isinstance(old, StoredRelease):
        return Choice(None, "it is an adopted server")
    if old.cluster or new.identity.cluster:
        return Choice(None, "a model across several hosts has no standby")
    if old.gpu_share and room:
        return Choice(Rest(successor=successor, tags=[], copy=0, stays=0))
    if (old.gpu_share or new.identity.gpu_share) and set(old.gpus) & {*taken, *new.identity.gpus}:
        return Choice(None, "there is no room for it to stay loaded, and nothing sleeps on a shared card")
    if set(old.gpus) & set(taken):
        return Choice(None, "its cards are wanted for something else")
    if not set(old.gpus) & set(new.identity.gpus):
        return Choice(Rest(successor=successor, tags=[], copy=0, stays=0))
    if not can_sleep(old.args):
        return Choice(None, "it was started without standby. The key helps from the following change on")
    if len(old.gpus) > 1 and not machine.config.standby_ranks:
        return Choice(None, "sleeping is untried with several ranks, and may hang (sglang_service_standby_ranks)")
    if any(card.get("unified") for card in cards):
        return Choice(None, "its GPU has no memory but the host's")
    try:
        weights, alone = _weights(machine, old, cards), estimate(0)
        residue = RESIDUE + int(RESIDUE_PER_WEIGHT * weights)
        if _keeps(alone, estimate(weights + residue), KEPT_BESIDE_WEIGHTS) and alone["kv_tokens"]:
            return Choice(Rest(successor=successor, tags=POOLS, copy=0, stays=weights + residue))
        if _keeps(alone, estimate(residue), KEPT_AT_LEAST):
            return Choice(Rest(successor=successor, tags=EVERYTHING, copy=weights * len(old.gpus), stays=residue))
    except HearthError as error:
        return Choice(None, f"its memory could not be counted: {str(error).rstrip('.')}")
    return Choice(None, f"{successor} needs the {human_bytes(residue)} that it would leave on each card")


def _weights(machine: Machine, release: StoredRelease, cards: Sequence[Card]) -> int:
    """The bytes of weights on each card, a draft model's included."""
    from ...sglang.fit import api as fit

    store = machine.layout.checkpoints
    found = {role: machine.checkpoints.describe(each["spec"], store, {}) for role, each in release.checkpoints.items()}
    service = {"name": release.service, "args": release.args, "env": release.env, "engine": release.engine}
    return int(fit.estimate(cast(ServiceSpec, service), found["model"], cards, found.get("draft"))["weights_per_gpu"])


def _keeps(alone: Estimate, beside: Estimate, share: float) -> bool:
    """Whether the successor keeps this share of its pools beside a sleeper, and has no new finding."""

    def codes(estimate: Estimate) -> set[tuple[str, str]]:
        return {(finding["code"], finding["level"]) for finding in estimate["findings"]}

    keeps_tokens = (beside["kv_tokens"] or 0) >= share * (alone["kv_tokens"] or 0)
    keeps_states = (beside["state_pool_bytes"] or 0) >= share * (alone["state_pool_bytes"] or 0)
    return keeps_tokens and keeps_states and codes(beside) <= codes(alone)
