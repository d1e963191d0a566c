"""How a check says that the server is wrong."""

from __future__ import annotations

import json
from typing import Any


def clip(value: Any, limit: int = 400) -> str:
    """Show a value as bounded text, keeping both ends."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit} characters left out] {text[-(limit // 2) :]}"


class Fault(Exception):
    """Fails one case: what was expected, what came, and the likely cause."""

    def __init__(self, expected: Any, got: Any, cause: str) -> None:
        super().__init__(cause)
        self.expected = expected
        self.got = got
        self.cause = cause


class OutOfTime(Fault):
    """The gate's whole time is spent, so no further case can run."""


class Slower(Fault):
    """A measured speed is below its floor, or has fallen."""


class BadStatus(Fault):
    """The server answered with another status than 200."""

    def __init__(self, path: str, status: int, body: str, cause: str) -> None:
        super().__init__(f"status 200 from {path}", f"status {status} {body}".strip(), cause)
        self.status, self.body = status, body

    @property
    def refused(self) -> bool:
        """The server holds the request itself to be wrong."""
        return self.status in (400, 422)


class NotApplicable(Exception):
    """Ends one case as neither passed nor failed. Its text is the reason."""
