"""Downloads a caller's URL from public addresses only. It uses `requests`, which every SGLang has."""

from __future__ import annotations

import ipaddress
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, TypedDict
from urllib.parse import urljoin, urlsplit

MOST_REDIRECTS = 5
LONGEST_SECONDS = 120
_PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Rules(TypedDict):
    private: list[str]  # names, addresses and networks that are allowed although they are not public
    only: list[str]  # if there are any, no other name or address is allowed
    most_bytes: int  # 0 for no limit


class Refused(ValueError):
    """Its message is for the caller."""


_look_up = socket.getaddrinfo
_fetching = threading.local()


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def _is_listed(address: str, listed: list[str]) -> bool:
    for each in listed:
        with suppress(ValueError):  # it is a name
            if ipaddress.ip_address(address) in ipaddress.ip_network(each):
                return True
    return False


def _allowed_places(host: str, port: int, rules: Rules) -> list[Any]:
    """What `getaddrinfo` says of an allowed host. Empty if the name is unknown here."""
    name = host.rstrip(".")
    if rules["only"] and name not in rules["only"]:
        raise Refused(f"Media from {name} is not allowed on this server.")
    try:
        places = _look_up(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    addresses = [str(place[4][0]) for place in places]
    if name in (*rules["private"], *rules["only"]):
        return places
    if all(is_public(each) or _is_listed(each, rules["private"]) for each in addresses):
        return places
    raise Refused(f"Media from {name} is not allowed on this server, because its address is not public.")


def _look_up_unless_fetching(*words: Any, **keys: Any) -> Any:
    """A second answer from the name server could differ from the one that was checked."""
    places = getattr(_fetching, "places", None)
    return _look_up(*words, **keys) if places is None else places


def fetch(url: str, rules: Rules) -> tuple[bytes, str]:
    """The content and its media type. Every redirect is judged like the first address."""
    import requests

    socket.getaddrinfo = _look_up_unless_fetching
    give_up, patience = time.monotonic() + LONGEST_SECONDS, float(os.environ.get("REQUEST_TIMEOUT", "10"))
    try:
        for _attempt in range(MOST_REDIRECTS + 1):
            url = str(requests.Request("GET", url).prepare().url)  # as it will be sent
            parts = urlsplit(url)
            if parts.scheme not in _PORTS or not parts.hostname:
                raise Refused("Media can be fetched only from an http(s) URL.")
            places = _allowed_places(parts.hostname, parts.port or _PORTS[parts.scheme], rules)
            proxied = requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url))
            _fetching.places = None if proxied else places
            hooks = {"response": _close_a_redirect}
            with requests.get(url, stream=True, allow_redirects=False, timeout=patience, hooks=hooks) as reply:
                if not reply.ok:
                    raise Refused(f"The media URL answered with status {reply.status_code}.")
                if not reply.is_redirect:
                    return _read(reply, rules["most_bytes"], give_up), reply.headers.get("Content-Type", "")
                url = urljoin(url, reply.headers["Location"])
    except requests.RequestException as error:
        raise Refused(f"The media URL could not be fetched ({type(error).__name__}).") from None
    finally:
        _fetching.places = None
    raise Refused(f"The media URL has more than {MOST_REDIRECTS} redirects.")


def _close_a_redirect(reply: Any, **_keys: Any) -> None:
    """`requests` would read all of its body, however long that is."""
    if reply.is_redirect:
        reply.close()


def _read(reply: Any, most_bytes: int, give_up: float) -> bytes:
    content = bytearray()
    for part in reply.iter_content(2**16):
        content += part
        if most_bytes and len(content) > most_bytes:
            raise Refused(f"The media is larger than {most_bytes:,} bytes.")
        if time.monotonic() > give_up:
            raise Refused(f"The media took more than {LONGEST_SECONDS} s to arrive.")
    return bytes(content)
