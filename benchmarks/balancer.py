"""Callers of one address, with no retries, while three hosts with no spare card change, go back and freeze."""

from __future__ import annotations

import time
from typing import Any

from tests.rig.load import Load
from tests.rig.machine import Machine, until
from tests.rig.site import service

from ._plays import fleet, row, timed

REQUESTS = 10_000
CALLERS = 12


def seconds_to_notice(front: Machine, host: Machine) -> float:
    """From freezing every process of a host's router until the prober's table leaves that host out."""
    pids = host.sh("systemctl show -P MainPID hearth-router; pgrep -P $(systemctl show -P MainPID hearth-router)")
    began = time.monotonic()
    host.sh(f"kill -STOP {' '.join(pids.split())}")
    until(lambda: "timed out" in front.sh("cat /run/hearth/balancer/table.json"), 30)
    return time.monotonic() - began


def measure() -> list[dict[str, Any]]:
    with fleet(3, gpus=1) as (site, machines):
        site.groups["balancer"] = ["h0"]
        front = Machine(machines[0].host, 8080)
        timed(site.want(service(), promote_batch_size=3, promote_rollback_gates=False), "site")
        rounds = 0
        with Load(front, "chat", CALLERS, pause=0.05, topics=200) as load:
            while len(load.answers) + len(load.failures) < REQUESTS:
                timed(site.want(service(served="v2", allow_downtime=True), promote_reinstall=True), "site")
                timed(site, "rollback")
                rounds += 1
        if load.answerers != {"v1", "v2"}:
            raise RuntimeError(f"The callers were answered by {load.answerers}, not by both releases.")
        detail = f"of {len(load.answers) + len(load.failures):,} streams; rounds of both: {rounds}"
        detail += "".join(f"; {status} {text}" for _time, status, text in load.failures[:2])
        return [
            row("balancer: failed over a change and a rollback", len(load.failures), 0, detail),
            row("balancer: seconds to leave a frozen host out", seconds_to_notice(front, machines[2]), 5, ""),
        ]
