"""What a server says about itself. Only /v1/models is standard; the rest may be absent."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from ...model.target import Target
from ...sglang.routes import FOR_CALLERS, METRICS
from ...sglang.testimony import Samples, Testimony
from .fault import Fault, OutOfTime
from .reply import read_object, status_fault, take
from .tokenizer import Markers, read_markers
from .transport import Transport, is_loopback
from .values import is_type

_PATIENCE = 30
_CONTEXT_KEYS = ("max_model_len", "context_length", "max_context_length", "context_window")  # llama.cpp: meta.n_ctx
_SAMPLE = re.compile(r"^([\w:]+)(\{.*\})? (\S+)", re.MULTILINE)


class Server:
    def __init__(self, target: Target, transport: Transport) -> None:
        self._target, self._transport = target, transport
        self._models: dict[str, dict[str, Any]] | None = None
        self.says = Testimony(self._optional, self.samples)

    def fetch(self, path: str, body: Any = None, limit: float | None = None) -> dict[str, Any]:
        with self._transport.open(path, body, limit) as response:
            data = response.body()
        if response.status != 200:
            raise status_fault(path, response.status, data)
        return read_object(data)

    def _optional(self, path: str, body: Any = None) -> dict[str, Any]:
        """Empty where the server has no such endpoint."""
        if self._target.routed and path not in FOR_CALLERS:
            return {}
        try:
            return self.fetch(path, body, _PATIENCE)
        except OutOfTime:
            raise
        except Fault:
            return {}

    def models(self) -> dict[str, dict[str, Any]]:
        if self._models is None:
            cards = take(self.fetch("/v1/models"), "data", "array", required=True)
            self._models = {take(card, "id", "string", required=True): card for card in cards}
        return self._models

    @cached_property
    def card(self) -> dict[str, Any]:
        """The model's entry in /v1/models. Judging that list is the health gate's job, so here it may be empty."""
        try:
            return self.models().get(self._target.model, {})
        except OutOfTime:
            raise
        except Fault:
            return {}

    @property
    def is_sglang(self) -> bool:
        """Or our router, which stands before it."""
        return str(self.card.get("owned_by")).startswith(("sglang", "hearth"))

    @property
    def reported_context(self) -> int | None:
        meta = self.card.get("meta")
        lengths = [*map(self.card.get, _CONTEXT_KEYS), meta.get("n_ctx") if isinstance(meta, dict) else None]
        return next((length for length in lengths if is_type(length, "integer") and length), None)

    @property
    def context(self) -> int | None:
        return self._target.context_length or self.reported_context

    @cached_property
    def markers(self) -> Markers:
        """A server on this machine may say where its files are. Another machine's paths mean nothing here."""
        folder = self._target.tokenizer_path or self._target.model_path
        if not folder and is_loopback(self._transport.url.hostname or ""):
            told = self.says.tokenizer_folder() or self.card.get("root")
            folder = told if isinstance(told, str) and told.startswith("/") else None
        return read_markers(folder) if folder else Markers()

    def answers_as(self, name: str | None) -> bool:
        """Whether a reply that names this model can be the target's. An alias may stand for another name."""
        if not name or name == self._target.model or self._target.routed or not self.card:
            return True
        root = self.card.get("root")
        if str(self.card.get("owned_by")).startswith("hearth") or root == name:
            return True
        return root is not None and self.models().get(name, {}).get("root") == root

    def samples(self) -> Samples:
        if self._target.routed:
            return []
        try:
            with self._transport.open(METRICS, limit=_PATIENCE) as response:
                text = response.body().decode(errors="replace") if response.status == 200 else ""
        except OutOfTime:
            raise
        except Fault:
            return []
        found = []
        for name, labels, value in _SAMPLE.findall(text):
            with suppress(ValueError):
                if math.isfinite(float(value)):
                    found.append((name, labels, float(value)))
        return found
