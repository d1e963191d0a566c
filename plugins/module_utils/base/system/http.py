"""HTTP for a host that has only Python. Its libraries are imported late: a run with nothing to do needs none.

`Network` alone knows proxies and TLS. The gates take a bare connection from it, since they time each piece of a stream
and cut the socket to cancel. A checkpoint's download sends through it, and adds resuming, stalls and retries.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from ..errors import HearthError
from .secrets import without_login

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse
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

    def __init__(
        self, variables: Mapping[str, str] | None = None, ca_setting: str = "SSL_CERT_FILE", system_cas: bool = True
    ) -> None:
        """`ca_setting` is what the user calls the authorities' file. Without `system_cas`, only that is trusted."""
        self._system_cas = system_cas
        own = sorted((variables or {}).items())  # so that https_proxy wins over HTTPS_PROXY
        self._own, self._ca_setting = {name.lower(): value for name, value in own}, ca_setting
        every = {name.lower(): value for name, value in (*sorted(os.environ.items()), *own)}
        self._proxies = {kind: every[f"{kind}_proxy"] for kind in ("http", "https", "no") if every.get(f"{kind}_proxy")}

    @cached_property
    def tls(self) -> SSLContext:
        import ssl

        context = ssl.create_default_context() if self._system_cas else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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

    def proxy_for(self, url: str) -> SplitResult | None:
        from urllib import request

        parts = urlsplit(url)
        proxy = self._proxies.get(parts.scheme)
        bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or any(bypass(name, self._proxies) for name in (host_of(url), parts.hostname or "")):
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    def connection(self, url: str, timeout: float) -> tuple[HTTPConnection, str, dict[str, str]]:
        """A connection that has yet to be opened, the address to request on it, and the headers that a proxy needs."""
        from http.client import HTTPConnection, HTTPSConnection

        (scheme, host, port), proxy = origin(url), self.proxy_for(url)
        peer = (proxy.hostname or "", proxy.port or 80) if proxy else (host or "", port)
        login = {"Proxy-Authorization": _basic(proxy)} if proxy and proxy.username else {}
        path = urlsplit(url)._replace(scheme="", netloc="").geturl()
        if scheme != "https":
            return HTTPConnection(*peer, timeout=timeout), url if proxy else path, login
        secure = HTTPSConnection(*peer, timeout=timeout, context=self.tls)
        if proxy:
            secure.set_tunnel(host or "", port, login)
        return secure, path, {}

    def send(
        self, url: str, headers: Mapping[str, str], timeout: float, method: str = "GET", body: bytes | None = None
    ) -> HTTPResponse:
        """One request. It follows no redirect and raises for no status; urllib's own errors pass through."""
        from urllib import request

        scheme, proxy, opener = urlsplit(url).scheme, self.proxy_for(url), request.OpenerDirector()
        for handler in (request.HTTPHandler, request.FileHandler, request.UnknownHandler):
            opener.add_handler(handler())
        if scheme == "https" or (proxy and proxy.scheme == "https"):
            opener.add_handler(request.HTTPSHandler(context=self.tls))
        if proxy:
            opener.add_handler(request.ProxyHandler({scheme: proxy.geturl()}))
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
                headers = {**headers, "Authorization": _basic(parts)}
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


def _basic(url: SplitResult) -> str:
    """The login in a URL, as a header's value."""
    login = unquote(f"{url.username}:{url.password or ''}").encode()
    return f"Basic {base64.b64encode(login).decode()}"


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
