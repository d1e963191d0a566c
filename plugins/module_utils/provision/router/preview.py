"""A way through the router to a release that has no callers yet, for the holder of one key."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...base.layout import Layout
from ...model.routes import Route
from .places import Places, write_for_router

_KEY_PREFIX = "hearth-preview-"  # state.js looks for a table of its own only for such a key


@contextmanager
def preview(layout: Layout, routes: Mapping[str, Route]) -> Iterator[str]:
    """Yields a new key. Until the block ends, its requests take these routes in place of the live ones."""
    key, live = _KEY_PREFIX + secrets.token_hex(16), Places.of(layout).table
    path = live.with_name(f"{live.name}.{hashlib.sha256(key.encode()).hexdigest()}")
    write_for_router(path, json.dumps({"format": 1, "routes": routes, "engines": {}}))
    try:
        yield key
    finally:
        path.unlink(missing_ok=True)
