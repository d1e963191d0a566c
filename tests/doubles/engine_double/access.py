"""Which key opens which route. The rule is 1.0.1's, which is the strictest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_KEYLESS = ("/health", "/ready", "/metrics", "/double/")
_ADMIN_ONLY = ("/release_memory_occupation", "/resume_memory_occupation")
_ADMIN_IF_THERE_IS_ONE = ("/flush_cache",)


def refusal(path: str, authorization: str | None, settings: Mapping[str, Any]) -> int | None:
    """The status with which a request is turned away."""
    key, admin = settings["api_key"], settings["admin_api_key"]
    if path in _ADMIN_ONLY and not admin:
        return 403
    if admin and path in (*_ADMIN_ONLY, *_ADMIN_IF_THERE_IS_ONE):
        key = admin
    if key and not path.startswith(_KEYLESS) and authorization != f"Bearer {key}":
        return 401
    return None
