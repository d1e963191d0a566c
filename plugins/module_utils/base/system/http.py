"""HTTP for a host that has only Python. Its libraries are imported late: a run with nothing to do needs none.

Two clients stay apart. `judging/transport.py` times each piece of a stream against a deadline and cuts the socket to
cancel. `checkpoint/web.py` sends through `Network`, and adds the resuming, stalls and retries of a transfer of hours.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from ..errors import HearthError
from .secrets import without_login

if TYPE_CHECKING:
    from http.client import HTTPResponse
    from ssl import SSLContext

REDIRECTS = (301, 302, 303, 307, 308)
MOST_HOPS = 10


class Unreachable(HearthError):
    """There was no answer. The text is the cause alone, without secrets: the caller knows the place and the fix."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    url: str  # after redirects


class Network:
    """The way out: the proxies and authorities that `variables` name, laid over those of our environment."""

    def __init__(self, variables: Mapping[str, str] | None = None, ca_setting: str = "SSL_CERT_FILE") -> None:
        own = sorted((variables or {}).items())  # so that https_proxy wins over HTTPS_PROXY
        self._own, self._ca_setting = {name.lower(): value for name, value in own}, ca_setting
        every = {name.lower(): value for name, value in (*sorted(os.environ.items()), *own)}
        self._proxies = {kind: every[f"{kind}_proxy"] for kind in ("http", "https", "no") if every.get(f"{kind}_proxy")}

    @cached_property
    def _tls(self) -> SSLContext:
        import ssl

        context = ssl.create_default_context()
        file, folder = self._own.get("ssl_cert_file") or None, self._own.get("ssl_cert_dir") or None
        try:
            if file or folder:
                context.load_verify_locations(file, folder)
        except OSError as error:
            raise HearthError(
                f"Cannot load certificates from {file or folder} ({error.strerror}). "
                f"Set {self._ca_setting} to a PEM file on the host."
            ) from error
        return context

    def send(
        self, url: str, headers: Mapping[str, str], timeout: float, method: str = "GET", body: bytes | None = None
    ) -> HTTPResponse:
        """One request. It follows no redirect and raises for no status; urllib's own errors pass through."""
        from urllib import request

        parts, opener = urlsplit(url), request.OpenerDirector()
        for handler in (request.HTTPHandler, request.FileHandler, request.UnknownHandler):
            opener.add_handler(handler())
        if "https" in (parts.scheme, self._proxies.get("http", "").partition(":")[0]):
            opener.add_handler(request.HTTPSHandler(context=self._tls))
        bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not any(bypass(name, self._proxies) for name in (host_of(url), parts.hostname or "")):
            opener.add_handler(request.ProxyHandler(self._proxies))
        message = request.Request(url, body, headers={"User-Agent": "hearth.sglang", **headers}, method=method)
        reply: HTTPResponse = opener.open(message, timeout=timeout)
        return reply

    def get(
        self, url: str, headers: Mapping[str, str], timeout: float, limit: int | None = None, body: bytes | None = None
    ) -> Reply:
        """One request, a POST if it has a body, read to its end or to `limit` bytes.

        A login in the URL is sent as basic authentication.
        """
        from http.client import HTTPException

        try:
            parts, url = urlsplit(url), without_login(url)
            if parts.username:
                login = unquote(f"{parts.username}:{parts.password or ''}").encode()
                headers = {**headers, "Authorization": f"Basic {base64.b64encode(login).decode()}"}
            with self.send(url, headers, timeout, "POST" if body else "GET", body) as reply:
                found = {name.lower(): value for name, value in reply.headers.items()}
                return Reply(reply.status or 200, found, reply.read(limit), url)
        except (OSError, ValueError, HTTPException) as error:
            raise Unreachable(cause_of(error)) from None

    def fetch(self, url: str, headers: Mapping[str, str] | None = None, limit: int | None = None) -> Reply:
        """GET a URL through its redirects, which no credential follows. Any status is a reply."""
        headers = dict(headers or {})
        for _hop in range(MOST_HOPS):
            reply = self.get(url, headers, 60, limit)
            if reply.status not in REDIRECTS or "location" not in reply.headers:
                return reply
            url = follow(reply.url, reply.headers["location"])
            headers.pop("Authorization", None)
        raise Unreachable(f"{host_of(url)} redirects without end")


def download(url: str, limit: int = 1 << 20) -> bytes:
    """A small file, such as a signing key."""
    reply = Network().fetch(url, limit=limit)
    if reply.status != 200:
        raise Unreachable(f"HTTP status {reply.status}")
    return reply.body


def ask(url: str, key: str | None, timeout: float, posted: Mapping[str, object] | None = None) -> Reply:
    """A question to an engine. It takes no proxy and no redirect, so the key goes to that engine alone."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = None if posted is None else json.dumps(posted).encode()
    headers.update({"Content-Type": "application/json"} if body else {})
    return Network({"no_proxy": "*"}).get(url, headers, timeout, 1 << 24, body)


def follow(url: str, target: str) -> str:
    """Where a redirect or a link leads. A server cannot send us to a file of this host."""
    try:
        joined = urljoin(url, quote(target, safe="!#$%&'()*+,/:;=?@[]~", encoding="latin-1"))
        scheme, host, _port = origin(joined)
        if scheme in ("http", "https") and host:
            return joined
    except ValueError:
        pass
    raise Unreachable(f"{host_of(url)} redirects to something that is not an HTTP address. Do not use this source")


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def host_of(url: str) -> str:
    """The part of a URL that is always safe to show: the rest may be a login or a signature."""
    return urlsplit(url).netloc.rpartition("@")[2]


def cause_of(error: BaseException) -> str:
    """Only the system's own errors are quoted: the others may hold a key or the proxy's password."""
    return str(getattr(error, "reason", None) or error) if isinstance(error, OSError) else type(error).__name__
