"""The balancer's route table, made from what the prober has found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .hosts import Host
from .probe import Alias, Answer

NOT_ASKED = "the prober has not asked it. See `journalctl -u hearth-prober`"


@dataclass
class Sighting:
    answer: Answer | None = None
    problem: str = NOT_ASKED  # why there is no answer
    aliases: dict[str, Alias] = field(default_factory=dict)  # kept while it is silent, so that they get 503, not 404


def table_of(fleet: Mapping[Host, Sighting]) -> dict[str, Any]:
    """`routes` has the shape of a router's. `choices` has the hosts that a request may go to, in each of its rounds."""
    routes: dict[str, Any] = {}
    choices = {}
    for alias in sorted({alias for each in fleet.values() for alias in each.aliases}):
        ready, slow, away = (_hosts(fleet, alias, state) for state in ("ready", "slow", "away"))
        live = ready or slow  # an engine that is slow to answer may be frozen
        windows = [fleet[host].aliases[alias]["context_length"] for host in live]
        routes[alias] = {"context_length": min(filter(None, windows), default=None)} if live else None
        choices[alias] = {"first": [host.id for host in ready], "last": [host.id for host in (*live, *away)]}
    hosts = {}
    for host, sighting in fleet.items():
        hosts[host.id] = {"name": host.name, "problem": sighting.problem}
        if sighting.answer:
            hosts[host.id].update(url=sighting.answer.url, certified_name=sighting.answer.certified_name)
    return {"routes": routes, "engines": {}, "choices": choices, "hosts": hosts}


def _hosts(fleet: Mapping[Host, Sighting], alias: str, state: str) -> list[Host]:
    found = []
    for host, sighting in fleet.items():
        if sighting.answer and alias in sighting.aliases and sighting.aliases[alias]["state"] == state:
            found.append(host)
    return found
