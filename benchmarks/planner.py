"""The CPU time that a run spends on planning a large change. It needs no host."""

from __future__ import annotations

import random
import time
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.model.plan import Claim, Goal, Situation
from ansible_collections.hearth.sglang.plugins.module_utils.serving.planner.plan import outages, plan

from ._plays import row

PLANS_IN_A_RUN = 2  # the survey's and the promotion's
ALIASES = 210
CARDS = 8


def change(services: int, shared: bool, moving: float = 0, standby: bool = False) -> tuple[Situation, Goal]:
    """Every service gets a new release on its own cards, and this share of the aliases goes to another service."""
    chance = random.Random(services)
    share = 0.96 / -(-services // CARDS)
    claims = {}
    for number in range(services):
        for version in ("old", "new"):
            name, service = f"{version}{number}", f"s{number}"
            if shared:
                claims[name] = Claim(frozenset({f"port {name}"}), 0, {f"gpu{number % CARDS}": share}, service)
            else:
                claims[name] = Claim(frozenset({f"gpu{number}"}), 2, {}, service)
    before, after = {}, {}
    for number in range(ALIASES):
        owner = heir = number % services
        if chance.random() < moving:
            heir = chance.randrange(services)
        before[f"alias{number}"], after[f"alias{number}"] = f"old{owner}", f"new{heir}"
    running = frozenset(before.values())
    goal = Goal(tuple(sorted(claims.keys() - running)), after, standby=dict.fromkeys(running if standby else (), 1))
    return Situation(claims, running, before, memory=3 * services), goal


def measure() -> list[dict[str, Any]]:
    cases = {
        "30 services on shared cards": change(30, shared=True),
        "30 on shared cards, aliases moving": change(30, shared=True, moving=0.5),
        "30 with standby and little memory": change(30, shared=False, moving=0.1, standby=True),
        "64 services on shared cards": change(64, shared=True),
        "64 on shared cards, aliases moving": change(64, shared=True, moving=0.1),
    }
    rows = []
    for name, (now, goal) in cases.items():
        began = time.process_time()
        down = outages(now, goal, plan(now, goal))
        seconds = PLANS_IN_A_RUN * (time.process_time() - began)
        rows.append(row(f"planning: {name}, CPU seconds", seconds, 1, f"{len(down)} of {ALIASES} aliases go down"))
    return rows
