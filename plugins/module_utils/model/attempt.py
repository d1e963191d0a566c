"""The evidence of one attempt. Any key may be absent or None."""

from __future__ import annotations

from typing import Any, TypedDict


class Attempt(TypedDict, total=False):
    id: str  # sorts by time, and names a folder
    kind: str  # promotion, rollback, restore, comparison or verify
    run: str
    host: str
    started: float
    finished: float
    outcome: str  # committed, failed, pending, verified or, of a comparison, finished
    generation: int | None
    previous: int | None
    accept_slower: str  # the operator's reason
    error: str | None
    journal: list[str]
    steps: list[dict[str, Any]]
    routes: dict[str, str | None]  # alias -> service
    services: list[dict[str, Any]]  # each with `gates`, and each gate with `cases`
