"""Who may call the router, and at which address."""

from __future__ import annotations

import hashlib
import json
import secrets
import socket
from typing import Any

from ...base.errors import HearthError
from ...base.files import read_if_sound, write_record
from ...base.layout import Layout
from .adopted_port import lent_port
from .places import Places
from .settings import LOOPBACK, Listener, Settings

WILDCARDS = ("0.0.0.0", "::")


def local_target(layout: Layout) -> dict[str, str]:
    """The URL (without /v1) and key with which code on this host calls the router. Admission limits spare it."""
    places = Places.of(layout)
    addresses = addresses_of(places)
    address, port = addresses["local"] or (spare_of(addresses) if lent_port(places.config) else addresses["public"])
    key = local_key(places)
    if key is None:
        raise HearthError(f"{places.local_key} is missing or damaged. Run site.yml to make a new one.")
    return {"url": f"http://{Listener(LOOPBACK if address in WILDCARDS else address, port)}", "api_key": key}


def public_url(layout: Layout) -> str:
    return url_of(Places.of(layout))


def url_of(places: Places) -> str:
    """The URL (without /v1) to show to a person."""
    addresses = addresses_of(places)
    address, port = addresses["public"]
    listener = Listener(socket.gethostname() if address in WILDCARDS else address, port)
    return f"{'https' if addresses['local'] or 'tls' in addresses else 'http'}://{listener}"


def needs_key(layout: Layout) -> bool:
    return bool(callers_digests(Places.of(layout)))


def callers_digests(places: Places) -> list[str]:
    return list((read_if_sound(places.keys) or {}).get("clients", []))


def local_key(places: Places) -> str | None:
    record = read_if_sound(places.local_key)
    return record["key"] if record else None


def make_local_key(places: Places) -> str:
    key = secrets.token_hex(24)
    write_record(places.local_key, {"key": key}, mode=0o600)
    return key


def digests(settings: Settings) -> dict[str, Any]:
    """The router holds digests only, so no client's key is stored on the host. `numbered`: in the inventory's order."""
    return {
        "clients": [_digest(each.key) for each in settings.api_keys],
        "callers": [each.grant() for each in settings.api_keys],
        "max_requests": settings.max_requests_per_key,
        "admins": [_digest(key) for key in settings.admin_keys],
        "numbered": True,
    }


def render_digests(keys: dict[str, Any], local: str) -> str:
    return json.dumps({"format": 1, **keys, "local": _digest(local)}, indent=1) + "\n"


def render_keys(settings: Settings, local: str) -> str:
    return render_digests(digests(settings), local)


def render_addresses(settings: Settings) -> str:
    record = {"format": 1, "public": settings.public, "local": settings.local, "metrics": settings.metrics}
    if settings.local_port != Settings.local_port:
        record["spare_port"] = settings.local_port
    if settings.tls_certificate:
        record["tls"] = [settings.tls_certificate, settings.tls_key]  # where the guard looks for a renewal
    return json.dumps(record) + "\n"


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def spare_of(addresses: dict[str, Any]) -> Listener:
    """Where the router listens while it stands aside."""
    return Listener(LOOPBACK, addresses.get("spare_port", Settings.local_port))


def addresses_of(places: Places) -> dict[str, Any]:
    record = read_if_sound(places.addresses)
    if record is None:
        raise HearthError(f"The router is not installed: {places.addresses} is missing or damaged. Run site.yml.")
    return record
