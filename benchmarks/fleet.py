"""How a converged site.yml grows from 1 host to 10, beside how a ping play does."""

from __future__ import annotations

from typing import Any

from tests.rig.site import service

from ._plays import converged_and_ping, fleet, row, timed


def measure() -> list[dict[str, Any]]:
    with fleet(10) as (site, _machines):
        timed(site.want(service(), promote_canary=0, promote_batch_size=5), "site")
        one, ping_one, ten, ping_ten = converged_and_ping(site, ["h0", None], rounds=15)
    detail = f"{one:.2f} s to {ten:.2f} s, beside {ping_one:.2f} s to {ping_ten:.2f} s"
    return [row("converged: growth to 10 hosts / ping's", (ten / one) / (ping_ten / ping_one), 1, detail)]
