"""How a converged site.yml grows from 1 host to 10, beside how a ping play does."""

from __future__ import annotations

import math
import statistics
from typing import Any

from tests.rig.site import service

from ._plays import fleet, in_turn, medians, row, timed


def growth(rounds: list[list[float]]) -> dict[str, Any]:
    """Runs are compared within their round, since a shared machine's speed drifts by more than the margin."""
    logs = [math.log((ten / one) / (ping_ten / ping_one)) for one, ping_one, ten, ping_ten in rounds]
    ratio = math.exp(statistics.fmean(logs))
    error = ratio * statistics.stdev(logs) / math.sqrt(len(logs))
    one, ping_one, ten, ping_ten = medians(rounds)
    detail = f"standard error {error:.3f}; {one:.2f} s to {ten:.2f} s, beside {ping_one:.2f} s to {ping_ten:.2f} s"
    return row("converged: growth to 10 hosts / ping's", ratio, 1, detail)


def measure() -> list[dict[str, Any]]:
    with fleet(10) as (site, _machines):
        timed(site.want(service(), promote_canary=0, promote_batch_size=5), "site")
        return [growth(in_turn(site, ["h0", None], rounds=30))]
