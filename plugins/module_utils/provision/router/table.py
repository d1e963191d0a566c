"""The route table, which the router reads anew for each request."""

from __future__ import annotations

import json
import re
from typing import Any, cast

from ...base.errors import HearthError
from ...base.files import read_if_sound
from ...base.layout import Layout
from ...model.routes import Profile
from .callers import HEADER_WORD, NAME
from .places import Places, write_for_router


def switch(layout: Layout, profile: Profile) -> None:
    """Check a profile and make it the live one. Requests that have reached an engine stay with it."""
    routes, engines = profile.get("routes"), profile.get("engines", {})
    if not isinstance(routes, dict) or not isinstance(engines, dict):
        raise HearthError("A router profile must map `routes` by alias and `engines` by service.")
    for name in (*routes, *engines):
        if not _matches(NAME, name):
            raise HearthError(f"The router cannot route {name!r}: a name is 1 to 256 printable characters.")
    for alias, route in routes.items():
        if route is not None:
            _check_route(alias, route)
    for service, route in engines.items():
        _check_route(service, route)
    held = profile.get("held", [])
    if not isinstance(held, list) or not all(isinstance(alias, str) and routes.get(alias, 0) is None for alias in held):
        raise HearthError("`held` must list aliases that `routes` has with no owner. The routes were not changed.")
    record = {"format": 1, "routes": routes, "engines": engines, **({"held": held} if held else {})}
    write_for_router(Places.of(layout).table, json.dumps(record, ensure_ascii=False) + "\n")


def current(layout: Layout) -> Profile | None:
    """The live profile; None if nothing has been routed since the host booted."""
    record = read_if_sound(Places.of(layout).table)
    return (
        None if record is None else cast(Profile, {name: value for name, value in record.items() if name != "format"})
    )


def _is_count(value: Any, most: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 < value <= most


def _matches(pattern: re.Pattern[str], value: Any) -> bool:
    return isinstance(value, str) and bool(pattern.fullmatch(value))


def _check_route(name: str, route: Any) -> None:
    if not isinstance(route, dict):
        raise HearthError(f"The route of {name} is not a mapping. The routes were not changed.")
    port, context, key = route.get("port"), route.get("context_length"), route.get("key")
    sound = {
        "service": _matches(NAME, route.get("service")),
        "release": _matches(NAME, route.get("release")),
        "served_name": _matches(NAME, route.get("served_name")),
        "adapters": isinstance(route.get("adapters", []), list),
        "adapter_paths": isinstance(route.get("adapter_paths", []), list),
        "refused": isinstance(route.get("refused", []), list),
        "closed": isinstance(route.get("closed", []), list),
        "replicas": _is_count(route.get("replicas", 1), 2**31),
        "port": _is_count(port, 65535),
        "context_length": context is None or _is_count(context, 2**63),
        "key": key is None or _matches(HEADER_WORD, key),
    }
    wrong = [field for field, good in sound.items() if not good]
    if wrong:
        raise HearthError(f"The route of {name} has no usable {', '.join(wrong)}. The routes were not changed.")
