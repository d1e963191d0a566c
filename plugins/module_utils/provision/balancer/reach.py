"""Which hosts a balancer reaches: before a change of their addresses, and at the end of a run."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ...base.errors import HearthError
from ...base.files import read_if_sound
from ..router import access
from .hosts import Host, ProberPlaces
from .probe import Probe
from .table import NOT_ASKED

START_SECONDS = 15  # for a prober's first table
NOTICE_SECONDS = 2.5  # for it to see a host that has just come up


def require_no_host_lost(places: ProberPlaces, probes: Sequence[Probe], digests: Sequence[str]) -> None:
    """The inventory may be ahead of a host, whose run has failed or was left out."""
    before = [Host(**each) for each in (read_if_sound(places.hosts) or {}).get("hosts", [])]
    problems = _problems(places, before, since=0)
    for probe in probes:
        if probe.host not in before and problems.get(probe.host.name) == "":
            try:
                probe.ask([*digests, *access.callers_digests(places.balancer)])
            except HearthError as error:
                raise HearthError(
                    f"The balancer was not changed. It reaches {probe.host.name} now, and would lose it with the "
                    f"inventory's address, port and TLS: {error}. Run site.yml on that host too."
                ) from None


def reach(places: ProberPlaces, hosts: Sequence[Host], since: float) -> dict[str, Any]:
    """Returns the balancer's `url`, the `hosts` that answer it, and the `problems` of the others by name.

    A table from before `since`, on the wall clock, is that of an earlier prober.
    """
    began = time.monotonic()
    while True:
        problems = _problems(places, hosts, since)
        patience = START_SECONDS if NOT_ASKED in problems.values() else NOTICE_SECONDS
        if not any(problems.values()) or time.monotonic() > began + patience:
            break
        time.sleep(0.05)
    return {
        "url": access.url_of(places.balancer),
        "hosts": [name for name, problem in problems.items() if not problem],
        "problems": {name: problem for name, problem in problems.items() if problem},
    }


def _problems(places: ProberPlaces, hosts: Sequence[Host], since: float) -> dict[str, str]:
    """For each host by name, why it is left out, or nothing."""
    table = places.balancer.table
    seen = {}
    if table.exists() and table.stat().st_mtime >= since:
        seen = (read_if_sound(table) or {}).get("hosts", {})
    return {host.name: seen.get(host.id, {}).get("problem", NOT_ASKED) for host in hosts}
