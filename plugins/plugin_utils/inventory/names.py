"""Names that end up in units, paths and the router's tables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.sglang.reserved import DP
from . import values
from .problems import Problems

_MODEL_NAME = r"[A-Za-z0-9][A-Za-z0-9._/:@+-]{0,199}"


def service_name(value: Any) -> str:
    name = values.text(value)
    tidy = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-_")[:48] or "primary"
    fix = f"It names a systemd unit, so use up to 48 lower-case letters, digits, - and _, as {tidy}."
    return values.matching(name, r"[a-z0-9][a-z0-9_-]{0,47}", fix)


def served_name(value: Any) -> str:
    return values.matching(value, _MODEL_NAME, "Use letters, digits and . _ - / : @ +, starting with one of the first.")


def alias_list(value: Any) -> list[str]:
    aliases = [served_name(word) for word in values.words(value)]
    if not aliases:
        raise HearthError("With no alias, no caller can reach it. List one, or remove the key to use its name.")
    for alias in aliases:
        if aliases.count(alias) > 1:
            raise HearthError(f"{alias} is listed twice. List it once.")
    return sorted(aliases)


def check_aliases(owners: Sequence[tuple[str, Sequence[str]]], problems: Problems) -> None:
    taken: dict[str, str] = {}
    for name, aliases in owners:
        for alias in aliases:
            if taken.setdefault(alias, name) != name:
                message = (
                    f"{alias} is also an alias of {taken[alias]}. Give each alias one owner. To spread its callers "
                    f"over several cards, give one service all of them and set {DP} under args. To swap between "
                    "two models, park one with `state: stopped`."
                )
                problems.about(name).error("aliases", message)
