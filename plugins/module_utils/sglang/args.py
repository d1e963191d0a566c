"""What a service's flags say of it. `args` maps a flag, without its dashes, to its value."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .resolved.parallelism import tp_groups

EMBEDDING_FLAG = "is-embedding"
_FOR_REAL_WEIGHTS = ("model-loader-extra-config", "speculative-draft-load-format")
_CHOICES = (
    r"(.+-)?(parser|backend|dtype|quantization|algorithm|policy|strategy|layout|transport)(-prefill|-decode)?"
    r"|device|load-format"
)


def implied_kind(args: Mapping[str, Any]) -> str:
    """Of a service that does not state its kind."""
    return "embedding" if args.get(EMBEDDING_FLAG) else "chat"


def ranks(args: Mapping[str, Any]) -> int:
    """Over all of its hosts. Each takes a card."""
    return int(args.get("tp-size", 1)) * tp_groups(args)


def context_length(args: Mapping[str, Any]) -> int | None:
    return args.get("context-length")


def concurrency(args: Mapping[str, Any]) -> int | None:
    return args.get("max-running-requests")


def tokenizer_path(args: Mapping[str, Any]) -> str | None:
    return args.get("tokenizer-path")


def quantization(args: Mapping[str, Any]) -> str | None:
    return args.get("quantization")


def parses_reasoning(args: Mapping[str, Any]) -> bool:
    return bool(args.get("reasoning-parser"))


def has_dummy_weights(args: Mapping[str, Any]) -> bool:
    return args.get("load-format") == "dummy"


def with_dummy_weights(args: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter has no dummy weights, so none is loaded."""
    kept = {flag: value for flag, value in args.items() if flag not in _FOR_REAL_WEIGHTS and "lora" not in flag}
    return {**kept, "load-format": "dummy"}


def takes_a_choice(flag: str) -> bool:
    """Whether its text is one of SGLang's own words, and so tells nothing of the user."""
    return re.fullmatch(_CHOICES, flag) is not None
