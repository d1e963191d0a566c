"""The hosts behind a balancer, and the balancer's files that the router does not have."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...base.files import digest
from ...base.layout import Layout
from ..router.places import Places


@dataclass(frozen=True)
class Host:
    name: str  # in the inventory
    address: str  # an IP address or a name
    port: int
    tls: bool

    @property
    def id(self) -> str:
        """It names the host's socket, from which nginx computes the host's place in the hash ring."""
        return digest(self.name)


class ProberPlaces:
    def __init__(self, layout: Layout) -> None:
        self.balancer = Places.of(layout, "balancer")
        home = self.balancer.home
        self.unit: Path = layout.units / "hearth-prober.service"
        self.program = home / "prober.zip"
        self.hosts = home / "hosts.json"
        self.aliases = home / "aliases.json"  # each host's, when it last answered
