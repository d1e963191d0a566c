"""A launch command that a build ships as verified, in the keys of a service."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..model.advice import VerifiedCommand
from . import reserved


def nearest(commands: Sequence[VerifiedCommand], cards: int) -> VerifiedCommand | None:
    """Of those for one host, the first whose number of cards is nearest."""
    on_one_host = [each for each in commands if flags_of(each).get(reserved.NODE_COUNT, 1) == 1]
    return min(on_one_host, key=lambda each: abs(each["cards"] - cards), default=None)


def flags_of(command: VerifiedCommand) -> dict[str, Any]:
    words: dict[str, list[Any]] = {}
    flag = reserved.MODEL
    for word in command["argv"]:
        if word.startswith("--"):
            flag, equals, word = word[2:].partition("=")
            flag = reserved.SYNONYMS.get(flag, flag)
            words[flag] = []
            if not equals:
                continue
        words.setdefault(flag, []).append(_typed(word))
    return {flag: given[0] if len(given) == 1 else given or True for flag, given in words.items()}


def keys_of(command: VerifiedCommand) -> dict[str, Any]:
    """All but `model` and `gpus`."""
    keys: dict[str, Any] = {"args": {}}
    flags = flags_of(command)
    for flag, value in flags.items():
        if flag in reserved.MOVED and flag != reserved.MODEL:
            keys[reserved.MOVED[flag]] = value
        elif flag not in (reserved.MODEL, reserved.MODEL_TYPE, *reserved.REFUSED):
            keys["args"][flag] = value
    if "draft" in keys and reserved.DRAFT_REVISION in flags:
        keys["draft"] += f"@{flags[reserved.DRAFT_REVISION]}"
    env = {name: value for name, value in command["env"].items() if name not in reserved.REFUSED_VARIABLES}
    return {**keys, "env": env} if env else keys


def as_yaml(keys: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            lines += [f"{key}:", *(f"  {name}: {json.dumps(each)}" for name, each in value.items())]
        else:
            lines.append(f"{key}: {json.dumps(value)}")
    return lines


def _typed(word: str) -> Any:
    with suppress(ValueError):
        value = json.loads(word)
        if isinstance(value, dict) or (json.dumps(value) == word and type(value) in (int, float)):
            return value
    return word
