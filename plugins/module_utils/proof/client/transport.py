"""HTTP under one deadline. Redirects are never followed, so the key goes nowhere else."""

from __future__ import annotations

import http.client
import ipaddress
import json
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

from ...base.errors import HearthError
from ...base.system.http import Network
from ...model.target import Target
from .fault import Fault, OutOfTime

MAX_BODY = 16 * 2**20
_CRASH = "the engine may have crashed; read its journal"


def split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or "@" in parts.netloc:
        raise HearthError("url must look like http://HOST:PORT, with no query or password. A key goes in api_key.")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Response:
    """A reply whose body has yet to be read."""

    def __init__(self, raw: http.client.HTTPResponse, sock: socket.socket, deadline: float) -> None:
        self.status = raw.status
        self.content_type = raw.getheader("Content-Type", "").split(";")[0].strip().lower()
        self.patience: float | None = None  # the moment at which silence counts as a stall
        self._raw, self._socket, self._deadline = raw, sock, deadline

    def pieces(self) -> Iterator[bytes]:
        size = 0
        while not self._raw.isclosed():
            piece = self._read()
            if not piece:
                break
            size += len(piece)
            if size > MAX_BODY:
                raise Fault("a reply of ordinary size", f"over {MAX_BODY} bytes", "the reply never ends")
            yield piece
        if self._raw.length:
            raise Fault("a whole reply", f"{self._raw.length} bytes too few", f"the reply broke off: {_CRASH}")

    def body(self) -> bytes:
        return b"".join(self.pieces())

    def _read(self) -> bytes:
        limit = min(self._deadline, self.patience or self._deadline)
        try:
            left = limit - time.monotonic()
            if left > 0:
                self._socket.settimeout(left)
                return self._raw.read1(65536)
        except socket.timeout:
            pass
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Fault("a whole reply", repr(error), f"the reply broke off: {_CRASH}") from None
        if limit < self._deadline:
            raise Fault("a steady stream", "silence past stall_timeout", "the stream stalled: the scheduler may hang")
        raise OutOfTime("a finished reply", "only its start", "the reply stalled or crawled until the gate timed out")


class Transport:
    def __init__(self, target: Target, deadline: float) -> None:
        self.deadline = deadline
        self.url = split_url(target.url)
        self._headers = {"User-Agent": "hearth.sglang", "Content-Type": "application/json"}
        if target.api_key:
            if not (target.api_key.isascii() and target.api_key.isprintable()):
                raise HearthError("api_key holds a line break or a character that a header cannot carry. Remove it.")
            self._headers["Authorization"] = f"Bearer {target.api_key}"
        variables = {"ssl_cert_file": target.ca_file or ""}
        if is_loopback(self.url.hostname or ""):
            variables["no_proxy"] = "*"
        self._network = Network(variables, "ca_file", system_cas=not target.ca_file)
        if self.url.scheme == "https":
            _unused = self._network.tls  # a bad ca_file is the user's mistake, not a gate's failure
        self._sockets: set[socket.socket] = set()

    def hang_up(self) -> None:
        """Drop every open request, so that the engine stops working on it."""
        for sock in list(self._sockets):
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def require_time(self) -> None:
        if self.deadline <= time.monotonic():
            raise OutOfTime("time for this request", "none left", "the gate timed out: raise timeout")

    @contextmanager
    def open(self, path: str, body: Any = None, limit: float | None = None) -> Iterator[Response]:
        """GET, or POST a JSON body. `limit` gives this one request fewer seconds than the gate has left."""
        now = time.monotonic()
        deadline = min(self.deadline, now + limit) if limit else self.deadline
        self.require_time()
        connection, address, for_proxy = self._network.connection(self.url.geturl() + path, deadline - now)
        headers = {**self._headers, **for_proxy}
        sock = raw = None
        try:
            try:
                connection.connect()
                sock = connection.sock
                self._sockets.add(sock)
                payload = None if body is None else json.dumps(body).encode()
                # A server may refuse a large request before it has read it all; its reply still counts.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request("GET" if body is None else "POST", address, payload, headers)
                raw = connection.getresponse()
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise _no_reply(path, error, connected=sock is not None) from None
            yield Response(raw, sock, deadline)
        except OutOfTime as fault:
            if deadline < self.deadline:
                raise Fault(fault.expected, fault.got, f"{path} did not answer within {limit:g} s") from None
            raise
        finally:
            if sock:
                self._sockets.discard(sock)
            if raw:
                raw.close()
            connection.close()


def _no_reply(path: str, error: Exception, connected: bool) -> Fault:
    expected = f"a reply from {path}"
    if isinstance(error, socket.timeout):
        return OutOfTime(expected, "nothing", "no reply before the gate timed out: the engine hangs or is overloaded")
    if isinstance(error, ssl.SSLError):
        return Fault(expected, str(error), "TLS failed: check the url's scheme and ca_file")
    if connected:
        return Fault(expected, repr(error), f"the connection broke before a reply: {_CRASH}")
    return Fault(expected, str(error), "cannot connect: check the url, and that the server is running")
