"""Option tables: one description of an option serves the inventory, the modules and their documentation."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...base.errors import HearthError
from ...base.spelling import suggest

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOUNS = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text", "dict": "a mapping"}


@dataclass(frozen=True)
class Option:
    type: str  # str, int, float, bool, dict, list or raw, as in an argument spec
    help: str
    default: Any = None
    required: bool = False
    elements: str | None = None
    choices: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None
    filled: bool = False  # a list that may not be empty
    fields: Mapping[str, Option] | None = None  # of a mapping, or of each mapping in a list


def check_table(where: str, table: Mapping[str, Option], given: Any) -> dict[str, Any]:
    """Return every option of `table`, coerced, with defaults for those not given."""
    if not isinstance(given, Mapping):
        raise HearthError(f"{where} must be a mapping of options, not {given!r}.")
    for name in given:
        if name not in table:
            raise HearthError(f"{where} has no option '{name}'. {suggest(name, table)}")
    checked = {}
    for name, option in table.items():
        if given.get(name) is not None:
            checked[name] = _check(f"{where}: {name}", option, given[name])
        elif option.required:
            raise HearthError(f"{where} needs '{name}'. {option.help}")
        else:
            checked[name] = copy.deepcopy(option.default)
    return checked


def _check(where: str, option: Option, value: Any) -> Any:
    if option.type != "list":
        return _check_one(where, option, option.type, value)
    if not isinstance(value, (list, tuple)):
        raise HearthError(f"{where} must be a list, not {value!r}.")
    if option.filled and not value:
        raise HearthError(f"{where} is empty. Give at least one value.")
    return [_check_one(f"{where}[{at}]", option, option.elements or "raw", item) for at, item in enumerate(value)]


def _check_one(where: str, option: Option, kind: str, given: Any) -> Any:
    if option.fields:
        return check_table(where, option.fields, given)
    try:
        value = _coerce(kind, given)
    except (TypeError, ValueError):
        raise HearthError(f"{where} must be {_NOUNS[kind]}, not {given!r}.") from None
    if kind == "str" and not value.strip():
        raise HearthError(f"{where} is blank. {option.help}")
    if option.choices and value not in option.choices:
        raise HearthError(f"{where} cannot be '{value}'. {suggest(value, option.choices)}")
    if option.least is not None and value < option.least:
        raise HearthError(f"{where} must be at least {option.least:g}, not {value}.")
    if option.most is not None and value > option.most:
        raise HearthError(f"{where} must be at most {option.most:g}, not {value}.")
    return value


def _coerce(kind: str, value: Any) -> Any:
    if kind == "raw":
        return value
    if kind == "bool" and str(value).lower() in _TRUTH:
        return _TRUTH[str(value).lower()]
    if kind == "dict" and isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise TypeError(kind)
    if kind == "str":
        return str(value)
    number = float(value)
    if kind == "float" and math.isfinite(number):
        return number
    if kind == "int" and number.is_integer():
        return int(number)
    raise ValueError(kind)


def argument_spec(table: Mapping[str, Option]) -> dict[str, dict[str, Any]]:
    """Say the same in the form that AnsibleModule takes."""
    spec = {}
    for name, option in table.items():
        entry = {
            "type": option.type,
            "default": copy.deepcopy(option.default),
            "required": option.required or None,
            "elements": option.elements,
            "choices": list(option.choices) or None,
            "no_log": name == "api_key" if "token" in name or "key" in name else None,
            "options": argument_spec(option.fields) if option.fields else None,
        }
        spec[name] = {key: value for key, value in entry.items() if value is not None}
    return spec
