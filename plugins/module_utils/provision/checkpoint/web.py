"""What a transfer of hours needs on top of HTTP: a token kept to its server, stalls noticed, and retries."""

from __future__ import annotations

import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar

from ...base.errors import HearthError
from ...base.system.http import MOST_HOPS, REDIRECTS, Network, follow, host_of, origin
from ...base.system.secrets import scrub
from .options import Options

BLOCK = 1 << 20
LEAST_RATE = 1024  # bytes a second; a transfer that is slower for a whole stall timeout has stalled
FIRST_PAUSE = 0.5
_BUSY = (408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524)

T = TypeVar("T")


class Transient(HearthError):
    """A failure that another try may cure. `wait` is the pause that the server asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Stalled(Transient):
    """The connection is open and next to nothing arrives."""


class Unavailable(HearthError):
    """Every try failed."""


class Refused(HearthError):
    """The server answered, and the answer is no."""

    def __init__(self, host: str, status: int, code: str, said: str) -> None:
        super().__init__(f"{host} answered HTTP {status}" + (f" ({said})." if said else "."))
        self.status, self.code, self.said = status, code, said


class Patience:
    """Counts the failures in a row of one piece of work, and pauses between tries."""

    def __init__(self, what: str, retries: int, cancel: threading.Event | None = None) -> None:
        self.what, self.retries, self.cancel = what, retries, cancel or threading.Event()
        self.failures = 0

    def failed(self, error: Transient) -> None:
        self.failures += 1
        if self.failures > self.retries:
            raise Unavailable(
                f"Cannot get {self.what} after {self.failures} tries: {error}. Check the network, the proxy and "
                "the address, then run again; the download resumes where it stopped."
            ) from error
        self.cancel.wait(max(error.wait, min(FIRST_PAUSE * 2 ** min(self.failures - 1, 10), 30)))

    def run(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except Transient as error:
                self.failed(error)


class Client:
    """Talks to one server. The token goes to that scheme, host and port alone, wherever replies point."""

    def __init__(self, base: str, options: Options, token: str = "") -> None:
        self.base, self.options, self.token = base, options, token
        named = {"http_proxy": options.proxy, "https_proxy": options.proxy, "no_proxy": options.no_proxy}
        variables = {name: value for name, value in {**named, "ssl_cert_file": options.ca_file}.items() if value}
        self.network = Network(variables, "checkpoint_ca_file")

    def open(self, url: str, headers: Mapping[str, str] | None = None, method: str = "GET") -> HTTPResponse:
        """Return a successful reply. A HEAD stops at the first redirect, which is proof enough of access."""
        for hop in range(MOST_HOPS):
            reply = self._send(url, dict(headers or {}), method)
            if reply.status < 300 or (method == "HEAD" and reply.status in REDIRECTS):
                return reply
            with reply:
                if reply.status not in REDIRECTS or not reply.headers.get("Location"):
                    raise self._failure(url, reply, elsewhere=hop > 0 and origin(url) != origin(self.base))
                url = follow(url, reply.headers["Location"])
        raise HearthError(f"{host_of(url)} redirects without end. Check the endpoint and the proxy.")

    def blocks(self, reply: HTTPResponse) -> Iterator[bytes]:
        """Yield a body as it arrives, so that nothing received is lost when the connection fails."""
        limit = self.options.stall_timeout
        since, received = time.monotonic(), 0
        while True:
            try:
                block = reply.read1(BLOCK)
            except (OSError, HTTPException) as error:
                raise self._broken(reply.url, error) from None
            if not block:
                if reply.length:
                    raise Transient(f"{host_of(reply.url)} closed the connection early, so the reply is truncated")
                return
            received += len(block)
            if received >= LEAST_RATE * limit:
                since, received = time.monotonic(), 0
            elif time.monotonic() - since > limit:
                raise Stalled(f"the transfer from {host_of(reply.url)} stalled (under 1 kB/s for {limit:g} s)")
            yield block

    def body(self, reply: HTTPResponse, limit: int = 256 * BLOCK) -> bytes:
        content = bytearray()
        for block in self.blocks(reply):
            content += block
            if len(content) > limit:
                raise Transient(f"{host_of(reply.url)} sent a reply far larger than expected")
        return bytes(content)

    def _send(self, url: str, headers: dict[str, str], method: str) -> HTTPResponse:
        if self.token and origin(url) == origin(self.base):
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            return self.network.send(url, headers, self.options.stall_timeout, method)
        except (OSError, HTTPException) as error:
            raise self._broken(url, getattr(error, "reason", None) or error) from None
        except ValueError:
            raise HearthError("The proxy's address is not a URL. Write it as http://host:port.") from None

    def _broken(self, url: str, error: Any) -> HearthError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return HearthError(
                f"The certificate of {host_of(url)} is not trusted ({error.verify_message}). "
                "For a private CA, set checkpoint_ca_file."
            )
        if "timed out" in str(error):
            return Stalled(f"{host_of(url)} stalled (nothing came for {self.options.stall_timeout:g} s)")
        if isinstance(error, HTTPException) and not isinstance(error, OSError):
            error = type(error).__name__  # its text may quote the proxy's password
        return Transient(f"the connection to {host_of(url)} failed ({self._printable(str(error))})")

    def _failure(self, url: str, reply: HTTPResponse, elsewhere: bool) -> HearthError:
        # A storage host's 403 is an expired signature, and the next try gets a fresh one.
        if reply.status in _BUSY or (elsewhere and reply.status in (401, 403) and "X-Error-Code" not in reply.headers):
            asked = re.fullmatch(r"(\d+)", reply.headers.get("Retry-After", ""))
            if reply.status == 429:
                asked = asked or re.search(r"\bt=(\d+)", reply.headers.get("RateLimit", ""))
            return Transient(f"{host_of(url)} answered HTTP {reply.status}", min(int(asked[1]), 300) if asked else 0)
        said = reply.headers.get("X-Error-Message", "")
        if not said and not elsewhere:
            try:
                said = self.body(reply, BLOCK).decode(errors="replace")
            except Transient:
                said = ""
        said = "" if said.lstrip().startswith("<") else self._printable(said)
        return Refused(host_of(url), reply.status, reply.headers.get("X-Error-Code", ""), said)

    def _printable(self, text: str) -> str:
        return re.sub(r"[^ -~]+", " ", scrub(text, [self.token])).strip()[:300]
