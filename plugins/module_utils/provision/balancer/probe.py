"""Asking one host's router which aliases it serves."""

from __future__ import annotations

import ipaddress
import json
import socket
import ssl
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple, TypedDict

from ...base.errors import HearthError
from ...base.system.http import cause_of
from ..router.settings import Listener
from .hosts import Host

TIMEOUT = 1.5  # the router gives its engines one second


class Alias(TypedDict):
    state: str  # ready, slow, dead or away. The router's files/health.js has their meaning.
    context_length: int | None


class Answer(NamedTuple):
    url: str  # with the IP address, since nginx would need a name server of its own
    certified_name: str  # that nginx is to find in the host's certificate
    aliases: dict[str, Alias]


class Probe:
    """It begins with the address, name and key that worked the last time."""

    def __init__(self, host: Host, trust: ssl.SSLContext, shared_names: Sequence[str]) -> None:
        """A host's certificate may be for its own names, or for one of `shared_names`."""
        self.host, self.trust = host, trust
        self.names = list(dict.fromkeys([host.address, host.name, *shared_names]))
        self.address = host.address
        self.digest = ""

    def ask(self, digests: Sequence[str]) -> Answer:
        """The digest of any caller's key opens the list. Raises HearthError with the cause if there is no answer."""
        try:
            for digest in sorted(digests, key=lambda each: each != self.digest) or [""]:
                answer = self._request(digest)
                if answer:
                    self.digest = digest
                    return answer
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            place = Listener(self.host.address, self.host.port)
            raise HearthError(f"{place} does not answer ({cause_of(error)})") from None
        raise HearthError("it has none of the balancer's keys. Run site.yml on both")

    def forget_address(self) -> None:
        self.address = self.host.address

    def _request(self, digest: str) -> Answer | None:
        """None if the digest is refused."""
        with closing(self._connect()) as stream:
            self.address = stream.getpeername()[0]
            place = Listener(self.address, self.host.port)
            name = _name_for_nginx(stream) if isinstance(stream, ssl.SSLSocket) else ""
            connection = HTTPConnection(*place)
            connection.sock = stream
            connection.request("GET", "/_hearth/aliases", headers={"X-Hearth-Digest": digest})
            with connection.getresponse() as reply:
                status, body = reply.status, reply.read(1 << 20)
        if status == 401:
            return None
        if status != 200:
            raise HearthError(f"it answers with status {status}. Run site.yml on it")
        aliases = {}
        for alias, found in dict(json.loads(body)).items():
            aliases[alias] = Alias(state=found["state"], context_length=int(found["context_length"] or 0) or None)
        return Answer(f"{'https' if self.host.tls else 'http'}://{place}", name, aliases)

    def _connect(self) -> socket.socket:
        cause = ""
        for name in list(self.names):
            stream = socket.create_connection((self.address, self.host.port), TIMEOUT)
            if not self.host.tls:
                return stream
            try:
                secure = self.trust.wrap_socket(stream, server_hostname=name)
            except ssl.SSLCertVerificationError as error:
                cause = cause or error.verify_message.rstrip(".")
                continue
            self.names.sort(key=name.__ne__)
            return secure
        raise HearthError(
            f"its certificate is refused ({cause}). It must be for one of {', '.join(self.names)}, and from an "
            "authority that this machine trusts or that is in balancer_tls_ca"
        )


def probes_of(hosts: Sequence[Host], authorities: str, shared_names: Sequence[str]) -> list[Probe]:
    """`authorities` are in PEM. They are checked as nginx does, where Python's default context has rules of its own."""
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities:
        trust.load_verify_locations(cadata=authorities)
    return [Probe(host, trust, shared_names) for host in hosts]


def _name_for_nginx(stream: ssl.SSLSocket) -> str:
    """nginx checks names only. A certificate that was accepted for an IP address is known by its first name."""
    accepted = stream.server_hostname or ""
    try:
        ipaddress.ip_address(accepted)
    except ValueError:
        return accepted
    certificate: dict[str, Any] = stream.getpeercert() or {}
    names = [value for kind, value in certificate.get("subjectAltName", ()) if kind == "DNS"]
    for part in certificate.get("subject", ()):
        names += [value for kind, value in part if kind == "commonName"]
    if not names:
        raise HearthError("its certificate has no DNS name and no common name, and nginx needs one")
    return str(names[0]).replace("*", "any")
