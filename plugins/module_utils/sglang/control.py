"""Watching and managing a running engine through its own routes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..base.errors import HearthError
from ..base.system import http
from .routes import HEALTH, METRICS

_HEALTH_SECONDS = 25  # in a long prefill it answers only after 20
_TOKEN_COUNTER = re.compile(rb"^\w+:(?:generation|prompt|realtime)_tokens_total\S* (\S+)$", re.M)


class Control(NamedTuple):
    url: str
    key: str | None = None

    def get(self, path: str, timeout: float = 5) -> tuple[int, bytes]:
        """Status and body; status 0 when there was no answer."""
        try:
            reply = http.ask(self.url + path, self.key, timeout)
        except http.Unreachable:
            return 0, b""
        return reply.status, reply.body

    def is_ready(self) -> bool:
        """An adopted server may be another program, with only the standard routes."""
        status, _body = self.get(HEALTH, _HEALTH_SECONDS)
        return status == 200 or (status == 404 and self.get("/v1/models")[0] == 200)

    def is_loading(self) -> bool:
        """It answers 503 until its warm-up is over."""
        return self.get(HEALTH, _HEALTH_SECONDS)[0] in (0, 503)

    def token_counters(self) -> list[bytes]:
        return _TOKEN_COUNTER.findall(self.get(METRICS)[1])

    def becomes_idle(self) -> bool:
        """A flush waits for what a sleep asserts, the hierarchical cache's transfers too, but fails without harm."""
        try:
            self._command("/flush_cache?timeout=10", {}, 20)
        except HearthError:
            return False
        return True

    def sleep(self, tags: Sequence[str], timeout: float) -> None:
        self._command("/release_memory_occupation", {"tags": list(tags)}, timeout)

    def wake(self, tags: Sequence[str], timeout: float) -> None:
        self._command("/resume_memory_occupation", {"tags": list(tags)}, timeout)

    def _command(self, path: str, body: dict[str, Any], timeout: float) -> None:
        try:
            status = http.ask(self.url + path, self.key, timeout, body).status
        except http.Unreachable as error:
            raise HearthError(f"{path} gave no answer within {timeout:.0f} s: {error}.") from None
        if status != 200:
            raise HearthError(f"{path} answered with status {status}.")
