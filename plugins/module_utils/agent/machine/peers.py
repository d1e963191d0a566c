"""Telling a node of a multi-node service where the other nodes can reach it, and which they are.

Left alone, PyTorch's Gloo offers them the address of the host's own name, which on Debian and Ubuntu is 127.0.1.1.
SGLang offers the address that leads to the internet, and with no route out that of the host's name too.
"""

from __future__ import annotations

import ipaddress
import socket
from contextlib import suppress

from ...base.commands import run
from ...base.errors import HearthError
from ...model.release import Identity
from ...model.specs import Cluster, rendezvous
from ...sglang.shield.ranks import LOOPBACK, PEERS
from ...sglang.startup import NODE_ADDRESS, OLD_NODE_ADDRESS

INTERFACE = "GLOO_SOCKET_IFNAME"
_FIX = "Set sglang_node_address, on each node, to an IP address at which the others reach it."


def node_environment(release: Identity) -> dict[str, str]:
    """This host's interface and address on the way to the other nodes, and the addresses that may connect to it."""
    cluster, own = release.cluster, release.env
    meeting = rendezvous(cluster["address"])[0] if cluster else ""
    limits_peers = bool(release.shield and release.peers) and PEERS not in own
    if not cluster or _is_loopback(meeting) or (INTERFACE in own and not limits_peers):
        return {}
    # On rank 0, the meeting place may be a name for its own loopback. The way to the next node then tells.
    names = [meeting] if cluster["rank"] else [meeting, *release.peers[1:2]]
    address = next(filter(None, map(_address_towards, names)), None)
    listed = run(["ip", "-oneline", "address", "show", "to", address]).stdout.split() if address else []
    if not address or not listed:
        raise HearthError(
            f"This host has no way to the other nodes: here {' and '.join(names)} cannot be resolved, has no route, or "
            f"means loopback. {_FIX}"
        )
    found = {INTERFACE: listed[1], **({} if OLD_NODE_ADDRESS in own else {NODE_ADDRESS: address})}
    if limits_peers:
        used = {address, own.get(NODE_ADDRESS) or own.get(OLD_NODE_ADDRESS) or address}
        found[PEERS] = ",".join(_peers(release.peers, cluster, used))
    return found


def _peers(names: list[str], cluster: Cluster, own_addresses: set[str]) -> list[str]:
    """The others make the same list, so it must hold the addresses from which this host connects."""
    allowed = {*own_addresses, LOOPBACK[0]}
    for rank, (host, name) in enumerate(zip(cluster["hosts"], names)):
        addresses = {each for each in _addresses(name) if not _is_loopback(each)}
        if rank != cluster["rank"] and not addresses:
            raise HearthError(f"The address of {host}, {name}, means nothing here, so it could not be let in. {_FIX}")
        if rank == cluster["rank"] and addresses and not own_addresses <= addresses:
            raise HearthError(
                f"The other nodes would let in only {name}, and this host connects from "
                f"{' and '.join(sorted(own_addresses))}. {_FIX} For several networks, list every address in "
                f"env.{PEERS}, with {LOOPBACK[0]}."
            )
        allowed |= addresses
    return sorted(allowed)


def _addresses(name: str) -> list[str]:
    with suppress(OSError, UnicodeError):
        return [str(place[4][0]) for place in socket.getaddrinfo(name.strip("[]"), 1, type=socket.SOCK_DGRAM)]
    return []


def _address_towards(name: str) -> str | None:
    """Connecting a datagram socket chooses a route and sends nothing."""
    for address in _addresses(name):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((address, 1))
            if not _is_loopback(probe.getsockname()[0]):
                return str(probe.getsockname()[0])
    return None


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
