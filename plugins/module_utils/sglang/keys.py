"""How an engine gets its key. SGLang takes it from a flag or a file, and a flag would show in the process list."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..model.description import description_of

_ADMIN = "admin-api-key"


def key_file(build: Mapping[str, Any], key: str) -> str:
    """The text of the engine's config file.

    The one key is also the admin key, without which SGLang may refuse to sleep or to be managed. No caller holds it:
    the router adds it, and decides who reaches which route.
    """
    flags = description_of(build)["flags"]
    names = ["api-key"]
    if not flags or _ADMIN in flags:
        names.append(_ADMIN)
    return "".join(f"{name}: {json.dumps(key)}\n" for name in names)


def is_our_key_file(content: bytes) -> bool:
    return content.startswith(b'api-key: "sk-')
