"""HTTP for a host that has only Python, through the user's proxy and certificate authorities."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..base.errors import HearthError

TIMEOUT = 60


class Unreachable(HearthError):
    """The server gave no answer."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    url: str  # after redirects


def environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """The variables that the user wants every download to see."""
    return {str(name): str(value) for name, value in (settings.get("environment") or {}).items()}


def scrub(text: str) -> str:
    """Take the credentials out of every URL in a text."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def secrets(settings: Mapping[str, Any]) -> set[str]:
    """The credentials in the settings."""
    variables = environment(settings)
    urls = " ".join([settings.get("index_url") or "", *(settings.get("find_links") or []), *variables.values()])
    named = {value for name, value in variables.items() if re.search("PASS|TOKEN|SECRET|KEY|AUTH", name.upper())}
    return {*re.findall(r"(?<=://)[^/\s]+(?=@)", urls), *named} - {""}


def fetch(url: str, settings: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Reply:
    """GET a URL. Any status is a reply. Authorization never follows a redirect."""
    import http.client
    import urllib.error
    import urllib.request

    parts = urlsplit(url)
    request = urllib.request.Request(scrub(url))
    for name, value in (headers or {}).items():
        (request.add_unredirected_header if name == "Authorization" else request.add_header)(name, value)
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
    try:
        try:
            opener = urllib.request.build_opener(*_handlers(parts.hostname or "", settings))
            response = opener.open(request, timeout=TIMEOUT)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            found = {name.lower(): value for name, value in response.headers.items()}
            return Reply(response.status or 200, found, response.read(), response.geturl())
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unreachable(
            scrub(f"Cannot reach {url}: {getattr(error, 'reason', error)}. ")
            + "Behind a proxy or a private CA, set https_proxy or SSL_CERT_FILE in sglang_build_environment."
        ) from None


def _handlers(host: str, settings: Mapping[str, Any]) -> list[Any]:
    import ssl
    import urllib.request

    variables = {name.lower(): value for name, value in (*os.environ.items(), *environment(settings).items())}
    proxies = {kind: variables[f"{kind}_proxy"] for kind in ("http", "https", "no") if variables.get(f"{kind}_proxy")}
    if urllib.request.proxy_bypass_environment(host, proxies):  # type: ignore[attr-defined]
        proxies = {}
    context = ssl.create_default_context()
    if variables.get("ssl_cert_file") or variables.get("ssl_cert_dir"):
        context.load_verify_locations(variables.get("ssl_cert_file") or None, variables.get("ssl_cert_dir") or None)
    return [urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=context)]
