"""A site.yml that has nothing to do, beside a one-task ping play."""

from __future__ import annotations

from typing import Any

from tests.doubles.hub import make_model
from tests.rig.site import service

from ._plays import fleet, in_turn, medians, row, timed


def measure() -> list[dict[str, Any]]:
    rows = []
    with fleet(1, gpus=8) as (site, (machine,)):
        make_model(machine.host.root / "srv/hub/test/base", 100 * 10**6, shards=4)
        make_model(machine.host.root / "srv/hub/test/large", 10**9, shards=40)
        for name, services in (
            ("one service", [service(model="test/base")]),
            ("checkpoint 10 times larger", [service(model="test/large", gpu=1)]),
            ("8 services", [service(f"s{gpu}", gpu=gpu, model="test/base") for gpu in range(8)]),
        ):
            timed(site.want(*services, allow_downtime=True), "site")
            ours, ping = medians(in_turn(site))
            rows.append(row(f"converged / ping: {name}", ours / ping, 1.5, f"{ours:.2f} s beside {ping:.2f} s"))
    return rows
