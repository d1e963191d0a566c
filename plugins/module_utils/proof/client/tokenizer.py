"""The markers of one model, read from its own tokenizer files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MARKER = re.compile(r"[^\w\s]\S*[^\W_]\S*[^\w\s]")  # added tokens may also be plain words, or runs of spaces
_HALF_OF_A_PAIR = re.compile(r"begin|start|end|/", re.IGNORECASE)


@dataclass(frozen=True)
class Markers:
    control: frozenset[str] = frozenset()  # they steer the model, and no caller may see one
    designed: frozenset[str] = frozenset()  # the model puts them around a part of its answer, for the caller to read


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8") if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def _object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(_text(path))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _members(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _named(settings: dict[str, Any]) -> Iterator[Any]:
    """The tokens that have a role, such as eos_token. Each is text, or an object with its text under `content`."""
    for key, value in settings.items():
        for token in [value] if key.endswith("_token") else _members(value) if key.endswith("special_tokens") else ():
            yield token.get("content") if isinstance(token, dict) else token


def read_markers(folder: str) -> Markers:
    """Empty where the folder has no tokenizer files that can be read."""
    root = Path(folder)
    config = _object(root / "tokenizer_config.json")
    # The last two hold the whole vocabulary, so they are read only when they must be.
    added = (
        _members(config.get("added_tokens_decoder"))
        or _members(_object(root / "tokenizer.json").get("added_tokens"))
        or _members(_object(root / "tekken.json").get("special_tokens"))
    )
    template = json.dumps(config.get("chat_template"), ensure_ascii=False)
    template += _text(root / "chat_template.jinja") + _text(root / "chat_template.json")
    control = [*_named(config), *_named(_object(root / "special_tokens_map.json"))]
    plain: list[str] = []
    for token in (each for each in added if isinstance(each, dict)):
        text = str(token.get("content") or token.get("token_str"))
        # DeepSeek and Qwen do not call every marker of their templates special.
        (control if token.get("special") or token.get("is_control") or text in template else plain).append(text)
    steering = frozenset(text for text in control if isinstance(text, str) and _MARKER.fullmatch(text))
    paired = frozenset(text for text in plain if _MARKER.fullmatch(text) and _HALF_OF_A_PAIR.search(text))
    return Markers(steering, paired - steering)
