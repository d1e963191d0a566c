"""An adopted server whose port is the router's too. It has the port while it runs, and the router has it otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ...base.errors import HearthError
from ...model.findings import error, warning
from ...model.machine import Machine
from ...model.release import AdoptedServer, Named
from ...model.specs import Finding
from ..generation.state import Generation, routes_of, started


def has_the_routers_port(machine: Machine, release: Named) -> bool:
    with suppress(HearthError):  # there is no router
        if isinstance(release, AdoptedServer):
            return machine.router.public_url(machine.layout).endswith(f":{release.port}")
    return False


def cut_off(target: Generation, releases: Mapping[str, Named]) -> list[str]:
    """The services that callers can reach only through the router."""
    return [name for name, it in started(target).items() if not isinstance(releases.get(it["release"]), AdoptedServer)]


def findings(server: AdoptedServer, target: Generation, releases: Mapping[str, Named], runs: bool) -> Iterator[Finding]:
    """What callers would lose, given that this server has router_port."""
    stays = any(member["release"] == server.id for member in started(target).values())
    others = cut_off(target, releases)
    if stays and others:
        yield error(
            "port-in-use",
            f"The adopted {server.service} has the router's port, {server.port}, and goes on serving, so no caller "
            f"could reach {', '.join(others)}. Give its aliases to a service, so that the router takes over the "
            "port, or set another router_port.",
        )
    elif runs and not stays and server.served_name not in routes_of(target):
        yield warning(
            "port-takeover",
            f"Callers on port {server.port} that ask for the model '{server.served_name}' will get 404 from the "
            "router. Add that name to a service's aliases.",
        )


def notice(server: AdoptedServer, address: str) -> str:
    return (
        f"PORT: The router takes over {address} from {server.service}, whose callers are refused while it stops. "
        "A rollback gives the port back, and they are refused until it has loaded."
    )
