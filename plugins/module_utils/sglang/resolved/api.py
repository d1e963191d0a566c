"""Asked versus resolved: SGLang changes settings at start-up and says so only in its log."""

from __future__ import annotations

import json
from typing import Any

from ...base.errors import HearthError
from ...base.system.http import Unreachable, ask
from .comparison import compare
from .settings import pick

__all__ = ["compare", "read"]

_ABSENT = (404, 405, 501)


def read(url: str, api_key: str | None = None, timeout: float = 30) -> dict[str, Any]:
    """The settings that an engine is running with; {} if it has no /server_info. Never a secret."""
    info = _get(url, "/server_info", api_key, timeout)
    return pick(info, _get(url, "/v1/models", api_key, timeout)) if info else {}


def _get(url: str, path: str, api_key: str | None, timeout: float) -> dict[str, Any]:
    """No body is quoted: it may hold the key."""
    failure = f"Cannot read the engine's settings from {path}"
    try:
        status, _headers, body, _url = ask(url.rstrip("/") + path, api_key, timeout)
    except Unreachable as error:
        raise HearthError(f"{failure}: {error}. Check that it is running, and read its journal.") from None
    if status in _ABSENT:
        return {}
    if status != 200:
        fix = "It refuses the key." if status in (401, 403) else "Read its journal."
        raise HearthError(f"{failure}: status {status}. {fix}")
    try:
        document = json.loads(body)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise HearthError(f"{failure}: the reply is not a JSON object. Check that SGLang holds this port.")
    return document
