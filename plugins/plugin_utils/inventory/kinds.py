"""What a service does: chat, embedding or rerank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils.model.specs import KINDS
from ...module_utils.sglang.args import EMBEDDING_FLAG, implied_kind
from . import values
from .layers import Layer, topmost


def stated(layers: Sequence[Layer]) -> str | None:
    kind: str | None = topmost(layers, "kind", lambda value: values.choice(value, KINDS))
    return kind


def settle(layers: Sequence[Layer], args: dict[str, Any]) -> str:
    """The key and the flag give the same service. A reranker gets no flag: some need it, and some refuse it."""
    kind, problems = stated(layers) or implied_kind(args), layers[-1].problems
    if kind == "chat" and args.get(EMBEDDING_FLAG):
        problems.error("kind", f"It is chat, and with args.{EMBEDDING_FLAG} SGLang generates nothing. Remove one.")
    if kind == "embedding":
        args[EMBEDDING_FLAG] = True
    return kind
