"""Each playbook on a large host, beside the same on a small one."""

from __future__ import annotations

import time
from typing import Any

from tests.doubles.hub import make_model
from tests.rig.site import service

from ._plays import fleet, row

SERVICES, ALIASES_EACH, FILES = 30, 7, 2000
FOR_ONE_SERVICE = 3  # the most that a run may slow by, if it has work for one service or for none


def _services(count: int, aliases: int, changed: int = 0) -> list[dict[str, Any]]:
    """The first has the model whose files are counted. The first `changed` of them are new releases."""
    found = []
    for number in range(count):
        keys = {"model": "test/counted"} if number == 0 else {}
        names = [f"alias-{number}-{each}" for each in range(aliases)]
        found.append(service(f"s{number}", "v2" if number < changed else "v1", gpu=number, aliases=names, **keys))
    return found


def _seconds(count: int, aliases: int, files: int) -> dict[str, float]:
    seconds = {}
    with fleet(1, gpus=count) as (site, (machine,)):
        make_model(machine.host.root / "srv/hub/test/counted", 10**7, shards=files)

        def run(name: str, playbook: str, *options: str, **extra: Any) -> None:
            began = time.monotonic()
            site.run(playbook, *options, quiet=True, **extra)
            seconds[name] = time.monotonic() - began

        site.want(*_services(count, aliases), allow_downtime=True)
        run("validate", "validate")
        run("first install", "site")
        run("nothing to do", "site")
        run("status", "status")
        run("verify", "verify")
        site.want(*_services(count, aliases, changed=count))
        run("plan of a change to all", "site", "--check", "--diff")
        site.want(*_services(count, aliases, changed=1))
        run("change of one", "site")
        run("rollback of one", "rollback")
        run("restart of one", "restart", restart_service="s0")
        run("prune", "prune", promote_keep_generations=1)
    return seconds


def measure() -> list[dict[str, Any]]:
    small, large = _seconds(1, 1, 2), _seconds(SERVICES, ALIASES_EACH, FILES)
    rows = []
    for name in small:
        most = SERVICES if name in ("first install", "verify") else FOR_ONE_SERVICE
        detail = f"{large[name]:.1f} s beside {small[name]:.1f} s"
        rows.append(row(f"large / small: {name}", large[name] / small[name], most, detail))
    return rows
