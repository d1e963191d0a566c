"""The role's variables, checked and in one form."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from ...base import defaults
from ...base.errors import HearthError
from . import callers

LOOPBACK = "127.0.0.1"
ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]{1,253}|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
RANGES = {
    "port": (1, 65535),
    "local_port": (1, 65535),
    "metrics_port": (0, 65535),
    "max_body_mb": (1, 1024),
    "max_requests": (1, 10000),
    "max_large_requests": (1, 10000),
    "max_requests_per_key": (0, callers.MOST_REQUESTS),
    "timeout": (1, 86400),
    "hold_timeout": (0, 86400),
    "max_held_requests": (1, 10000),
    "max_held_large_requests": (1, 10000),
}
TEXTS = {
    "tls_certificate": (r"(/.*)?", "the absolute path of a PEM file on the host"),
    "tls_key": (r"(/.*)?", "the absolute path of a PEM file on the host"),
    "nginx_repository": (r"(https?://[^\s\"'$#]+)?", "the URL of nginx.org or of a mirror of it, or empty"),
    "nginx_key_fingerprint": (r"([0-9A-F]{40})?", "the 40 hexadecimal digits that `gpg --show-keys` prints"),
}


class Listener(NamedTuple):
    address: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


@dataclass(frozen=True)
class Settings:
    listen: str = defaults.ROUTER_LISTEN
    port: int = defaults.ROUTER_PORT
    api_keys: tuple[callers.Key, ...] = field(default=(), repr=False)
    admin_keys: tuple[str, ...] = field(default=(), repr=False)
    cors_origins: tuple[str, ...] = ()
    allow_open: bool = defaults.ROUTER_ALLOW_OPEN
    tls_certificate: str = ""
    tls_key: str = ""
    local_port: int = defaults.ROUTER_LOCAL_PORT
    max_body_mb: int = defaults.ROUTER_MAX_BODY_MB
    max_requests: int = defaults.ROUTER_MAX_REQUESTS
    max_large_requests: int = defaults.ROUTER_MAX_LARGE_REQUESTS
    max_requests_per_key: int = defaults.ROUTER_MAX_REQUESTS_PER_KEY
    timeout: int = defaults.ROUTER_TIMEOUT
    hold_timeout: int = defaults.ROUTER_HOLD_TIMEOUT
    max_held_requests: int = defaults.ROUTER_MAX_HELD_REQUESTS
    max_held_large_requests: int = defaults.ROUTER_MAX_HELD_LARGE_REQUESTS
    metrics_listen: str = defaults.ROUTER_METRICS_LISTEN
    metrics_port: int = defaults.ROUTER_METRICS_PORT
    access_log: bool = defaults.ROUTER_ACCESS_LOG
    nginx_repository: str = defaults.ROUTER_NGINX_REPOSITORY
    nginx_key_fingerprint: str = ""
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)  # no variable: the controller adds it
    port_is_lent: bool = field(default=False, repr=False)  # nor this: an adopted server has the port
    hosts: tuple[str, ...] = field(default=(), repr=False)  # nor these: a balancer's hosts, by their ids
    authorities: str = field(default="", repr=False)  # and who signs those hosts' certificates, in PEM

    @property
    def public(self) -> Listener:
        return Listener(self.listen, self.port)

    @property
    def local(self) -> Listener | None:
        """With TLS, gates on the host need a way in that does not depend on the certificate's names."""
        return Listener(LOOPBACK, self.local_port) if self.tls_certificate and not self.hosts else None

    @property
    def spare(self) -> Listener | None:
        """In place of the public one, while the router stands aside."""
        return None if self.local else Listener(LOOPBACK, self.local_port)

    @property
    def metrics(self) -> Listener | None:
        return Listener(self.metrics_listen, self.metrics_port) if self.metrics_port else None

    @property
    def listeners(self) -> list[Listener]:
        return [each for each in (self.public, self.local, self.metrics) if each]


def parse(raw: Mapping[str, Any]) -> Settings:
    """Turn the role's variables, without their prefix, into settings. An absent one takes its default."""
    settings, found = _read(raw)
    if found:
        raise HearthError("\n".join(found))
    return settings


def mistakes(raw: Mapping[str, Any]) -> list[str]:
    """Every reason why the settings cannot work, each naming its variable. Reads nothing from the host."""
    return _read(raw)[1]


def _read(raw: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    values, wrong = {}, {}
    for name, value in raw.items():
        try:
            if value is not None:
                values[name] = _value(name, value)
        except HearthError as error:
            wrong[f"router_{name}"] = str(error)
    settings = Settings(**values)
    found = list(wrong.values())
    for conflict in _conflicts(settings):
        if not any(name in conflict for name in wrong):  # or it may only follow from that mistake
            found.append(conflict)
    return settings, found


def _value(name: str, value: Any) -> Any:
    known = [
        each.name for each in fields(Settings) if each.name not in ("sources", "port_is_lent", "hosts", "authorities")
    ]
    if name not in (*known, "sources"):
        raise HearthError(f"router_{name} is not a router variable. They are: {', '.join(sorted(known))}.")
    if name in RANGES:
        return _number(name, value, *RANGES[name])
    if name in ("listen", "metrics_listen"):
        return _address(name, value)
    if name == "api_keys":
        return callers.api_keys(value)
    if name == "admin_keys":
        return callers.admin_keys(value)
    if name == "cors_origins":
        return _origins(value)
    if name == "nginx_key_fingerprint":
        value = str(value).replace(" ", "").upper()
    if name in ("allow_open", "access_log") and not isinstance(value, bool):
        raise HearthError(f"router_{name} must be true or false, not {value!r}.")
    if name in TEXTS and not (isinstance(value, str) and re.fullmatch(TEXTS[name][0], value)):
        raise HearthError(f"router_{name} must be {TEXTS[name][1]}.")
    return value


def listeners(settings: Mapping[str, Any]) -> list[Listener]:
    """Every address and TCP port that the router listens on."""
    return parse(settings).listeners


def _number(name: str, value: Any, least: int, most: int) -> int:
    if not re.fullmatch(r"[0-9]+", str(value)) or not least <= int(value) <= most:
        raise HearthError(f"router_{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def _address(name: str, value: Any) -> str:
    try:
        return str(ipaddress.ip_address(str(value).replace("%", "?")))  # nginx knows no IPv6 scopes
    except ValueError:
        raise HearthError(
            f"router_{name} must be an IP address, not {value!r}. Use 127.0.0.1 for this host only, 0.0.0.0 for all."
        ) from None


def _origins(written: Any) -> tuple[str, ...]:
    """As browsers send them: in lower case, with no slash at the end and no default port."""
    if not isinstance(written, (list, tuple)):
        raise HearthError("router_cors_origins must be a list, even for one origin.")
    origins = set()
    for number, each in enumerate(written, 1):
        origin = str(each).lower().removesuffix("/")
        if not ORIGIN.fullmatch(origin):
            raise HearthError(
                f"Entry {number} of router_cors_origins is not an origin. Name each one with its scheme and host, "
                "and no path or wildcard, as https://chat.example.com or http://localhost:3000."
            )
        origins.add(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin))
    return tuple(sorted(origins))


def _conflicts(settings: Settings) -> Iterator[str]:
    if any(each.key in settings.admin_keys for each in settings.api_keys):
        yield (
            "A key is in both router_admin_keys and router_api_keys, so its callers could change the engines. "
            "Make a separate one with `openssl rand -hex 24`."
        )
    if not (settings.public.is_loopback or settings.api_keys or settings.allow_open):
        yield (
            f"router_listen is {settings.listen} and there is no key, so anyone who reaches this host could use "
            "the models. Set router_api_keys, or router_allow_open: true if the network is trusted."
        )
    if bool(settings.tls_certificate) != bool(settings.tls_key):
        yield "TLS needs both router_tls_certificate and router_tls_key. Set both or neither."
    numbers = [each.port for each in settings.listeners]
    if len(set(numbers)) < len(numbers):
        yield "router_port, router_metrics_port and (with TLS) router_local_port must all differ."
