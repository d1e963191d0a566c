"""What SGLang tells a gate beyond the standard API. Another server tells nothing, and each answer is then empty."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from .resolved.settings import pick
from .routes import DETOKENIZE, SCORE, TOKENIZE, refused_paths

Samples = list[tuple[str, str, float]]  # Prometheus's name, labels and value

# With this in a request, the reply says from which tier its cached tokens came.
ASK_FOR_TIERS = {"return_cached_tokens_details": True}
# With these, it has the token ids of the prompt and of what the model wrote. Older versions ignore them.
ASK_FOR_IDS = {"return_input_ids_in_sglext": True, "return_output_ids_in_sglext": True}
EXTENSION, TIERS, PROMPT_IDS, OUTPUT_IDS = "sglext", "cached_tokens_details", "input_ids", "output_ids"
ASK_FOR_COMPLETION_IDS = {"return_token_ids": True}
COMPLETION_IDS = ("prompt_token_ids", "token_ids")
PROMPT_COUNTER = "sglang:prompt_tokens_total"
NO_IMAGES = "has_image_understanding is false in /model_info"
_HOST_TIERS = ('cache_source="host"', 'cache_source="storage')


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def forcing(text: str) -> dict[str, str]:
    """The fields of a chat request that make the model write this text, which still passes through the parsers."""
    return {"ebnf": f"root ::= {json.dumps(text, ensure_ascii=False)}"}


def scoring(query: str, item: str, labels: Sequence[int]) -> dict[str, Any]:
    """The fields that ask how likely each label is to follow the query and the item."""
    return {"query": query, "items": [item], "label_token_ids": labels, "apply_softmax": True}


class Testimony:
    """`ask` takes a route and a body, and gives an empty reply where the server has no such route."""

    def __init__(self, ask: Callable[[str, Any], dict[str, Any]], samples: Callable[[], Samples]) -> None:
        self._ask, self._samples = ask, samples

    @cached_property
    def _model(self) -> dict[str, Any]:
        return self._ask("/model_info", None)

    def _settings(self) -> dict[str, Any]:
        return self._ask("/server_info", None)

    @cached_property
    def _resolved(self) -> dict[str, Any]:
        return pick(self._settings(), {})

    def _metric(self, name: str) -> list[float]:
        return [value for found, _labels, value in self._samples() if found == name]

    def weights_folder(self) -> Any:
        return self._model.get("model_path")

    def tokenizer_folder(self) -> Any:
        return self._model.get("tokenizer_path")

    def denies_generating(self) -> bool:
        return self._model.get("is_generation") is False

    def denies_images(self) -> bool:
        return self._model.get("has_image_understanding") is False

    def denies_a_host_tier(self) -> bool:
        return self._settings().get("enable_hierarchical_cache") is False

    def denies_tool_calls(self) -> bool:
        return self._resolved.get("tool_call_parser", "") is None

    def may_score(self) -> bool:
        """Whether it is known to survive a request for scores beside others."""
        return bool(self._resolved) and SCORE not in refused_paths(self._resolved.get("version"), "chat")

    def most_running(self) -> int | None:
        """The requests that it works on at once."""
        return self._resolved.get("max_running_requests")

    def longest_input(self) -> int | None:
        """It is less than the context where the KV pool is smaller."""
        return self._resolved.get("max_req_input_len")

    def encode(self, model: str, text: str) -> list[int]:
        ids = self._ask(TOKENIZE, {"model": model, "prompt": text, "add_special_tokens": False}).get("tokens")
        return ids if isinstance(ids, list) else []

    def decode(self, model: str, ids: Sequence[Sequence[int]]) -> list[str]:
        """A text for each list of ids, with its special tokens."""
        texts = self._ask(DETOKENIZE, {"model": model, "tokens": ids, "skip_special_tokens": False}).get("text")
        if isinstance(texts, list) and len(texts) == len(ids) and all(isinstance(text, str) for text in texts):
            return texts
        return []

    def count_tokens(self, model: str, text: str) -> int:
        count = self._ask(TOKENIZE, {"model": model, "prompt": text}).get("count")
        return max(0, count) if isinstance(count, int) and not isinstance(count, bool) else 0

    def device_pool_tokens(self) -> int:
        stated = self._settings().get("max_total_num_tokens")
        return int(stated or max(self._metric("sglang:max_total_num_tokens"), default=0))

    def host_pool_tokens(self) -> float:
        return min(self._metric("sglang:hicache_host_total_tokens"), default=0)

    def tokens_from_the_host(self) -> float:
        """Since its start. The series is absent until the first hit."""
        total = 0.0
        for name, labels, value in self._samples():
            if name == "sglang:cached_tokens_total" and any(tier in labels for tier in _HOST_TIERS):
                total += value
        return total

    def marks_of_this_start(self) -> dict[str, Any]:
        """Values that change only with a restart."""
        settings = self._settings()
        return {key: settings[key] for key in ("random_seed", "startup_time") if settings.get(key) is not None}

    def accept_length(self) -> float | None:
        """The tokens that a step of speculative decoding yields, on average."""
        states = self._settings().get("internal_states") or []
        lengths = [state.get("avg_spec_accept_length") for state in states if isinstance(state, dict)]
        known = [float(each or 0) for each in lengths if _is_number(each)]
        return sum(known) / len(known) if known else None
