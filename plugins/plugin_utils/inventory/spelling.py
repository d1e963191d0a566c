"""Reading a flag as a person wrote it, with no knowledge of the build. The host spells it for the build."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.sglang import reserved, spelling
from . import values
from .source import Unquoted

_UNITS = {"k": 10**3, "M": 10**6, "Ki": 2**10, "Mi": 2**20}


def flag_name(written: str) -> str:
    name = written.strip().lstrip("-").lower().replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise HearthError("This is not a flag's name. Write `flag: value`, with a space after the colon.")
    return reserved.SYNONYMS.get(name, name)


def flag_value(flag: str, value: Any) -> Any:
    """Only a flag that the collection reads itself is held to a type. Any other loses nothing of what was written."""
    if value is None:
        return None
    if flag in reserved.SWITCHES:
        return values.boolean(value)
    if flag in reserved.WHOLE:
        return values.whole(value, least=reserved.WHOLE[flag])
    if flag in reserved.TOKEN_COUNTS:
        return _token_count(value, least=reserved.TOKEN_COUNTS[flag])
    if flag == reserved.FRACTION and not 0 < values.number(value) <= 1:
        raise HearthError(f"It is {value}. Write a fraction between 0 and 1, as 0.85.")
    if flag in reserved.NUMERIC:
        return values.number(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = _from_json(value)
    if isinstance(value, list):
        return [item if isinstance(item, bool) or item is None else _word(flag, item) for item in value]
    return _word(flag, value)


def _word(flag: str, value: Any) -> Any:
    if isinstance(value, (dict, list)):
        return values.json_value(value)
    if spelling.is_named_as_text(flag):
        return values.text(value)
    if isinstance(value, (float, Unquoted)):
        return values.number(value)
    word = values.text(value)
    number = spelling.number(word)
    return number if number is not None and str(number) == word else word


def _from_json(written: str) -> Any:
    try:
        return json.loads(written)
    except ValueError as error:
        raise HearthError(f"It is not valid JSON ({error}). Write it as a YAML mapping, without quotes.") from error


def _token_count(value: Any, least: int) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(Ki|Mi|k|K|M)", str(value).strip())
    if match and match[2] == "K":
        thousands, kibi = (int(Decimal(match[1]) * size) for size in (1000, 1024))
        raise HearthError(f"{value} is ambiguous. Write {thousands} or {kibi}.")
    return values.whole(int(Decimal(match[1]) * _UNITS[match[2]]) if match else value, least)
