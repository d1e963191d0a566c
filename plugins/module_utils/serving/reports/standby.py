"""Standby, in words for the plan and for status.yml."""

from __future__ import annotations

from ...base.progress import human_bytes
from ...model.machine import Machine
from ..release.sleepers import Rest, Sleeper
from ..release.standby import Choice
from ..release.store import observed

SLEEP_RATE = 2e9  # bytes a second: 50 GB took 25 s on an H100


def sleep_seconds(machine: Machine, release_id: str, rest: Rest) -> float:
    rate = observed(machine, release_id).get("sleep_rate") or SLEEP_RATE
    return float(1 + rest["copy"] / rate)


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{max(seconds, 0):.0f} s"


def _manner(rest: Rest) -> str:
    if not rest["tags"]:
        return "loaded"
    if not rest["copy"]:
        return "asleep without its KV pool"
    return f"asleep with {human_bytes(rest['copy'])} of weights in host memory"


def planned_standby(machine: Machine, release_id: str, choice: Choice, rests: bool, wakes: bool) -> str:
    """Say whether a release will wait on standby, and how or why not.

    `rests` is whether the planner found room for it; `wakes`, whether its successor is itself woken.
    """
    rest = choice.rest
    if rest and rests:
        limit = f"{_duration(machine.config.standby_seconds)} (sglang_service_standby_seconds)"
        text = f"STANDBY: {release_id} stays {_manner(rest)}, ready for a rollback, for up to {limit}."
        if rest["stays"]:
            text += f" About {human_bytes(rest['stays'])} of each card stays in use."
        return text
    if not rest:
        why = choice.why_not
    elif wakes and rest["tags"]:
        why = f"{rest['successor']} needs the whole card to wake"
    else:
        why = "the host has too little memory for it"
        if rest["copy"]:
            why += f" and {human_bytes(rest['copy'])} of its weights"
        why += f" beside {rest['successor']}"
    return f"NO STANDBY: {release_id} is stopped, and a rollback starts it cold, because {why}."


def present_standby(machine: Machine, release_id: str, sleeper: Sleeper) -> str:
    now = {"falling": "falling asleep", "waking": "waking", "resting": _manner(sleeper.rest)}[sleeper.phase]
    return f"Standby: {release_id} is {now}, and ends in {_duration(sleeper.until - machine.clock.monotonic())}."
