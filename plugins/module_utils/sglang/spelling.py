"""Flags as one build spells them. Pure, and it refuses nothing: what it cannot read stays as it was written."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..model.description import Description, Flag
from . import renames, reserved

_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*(_[0-9]+)*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TEXT_BY_NAME = re.compile(r".*-(version|name|path|dir|file|revision|prefix|key|template)|revision")


def canonical(description: Description, args: Mapping[str, Any]) -> dict[str, Any]:
    """The one form of `args` for this build, whose command line is `flags.to_argv` of it.

    Each flag has its first name and a value of its type. One that is false becomes `no-NAME: True` if the build has
    that, and is otherwise left out. Two sets of flags that mean the same give equal results, and so does a result.
    """
    flags, result = description.get("flags", {}), {}
    for written, given in args.items():
        for name, value in meaning(description, written, given).items():
            if value is False and f"no-{name}" in flags:
                result[f"no-{name}"] = True
            elif value is not False and value is not None:
                result[name] = value
    return dict(sorted(result.items()))


def meaning(description: Description, written: str, value: Any) -> dict[str, Any]:
    """What one flag sets in this build, by first name. False is off, and None is left to the build."""
    flags = description.get("flags", {})
    if not _works(flags, written):
        working = [name for name in flags if _works(flags, name)]
        given = _boolean(value) if renames.is_switch(written) else value
        if translated := renames.translate(written, given, working):
            return {name: _typed(name, flags[name], each) for name, each in translated.items()}
    name = first_name(description, written)
    value = _typed(name, flags.get(name, {}), value)
    if name.startswith("no-") and name in flags and name[3:] in flags and value in (True, False, None):
        return {first_name(description, name[3:]): False if value else None}
    return {name: value}


def first_name(description: Description, written: str) -> str:
    """The name of the flag that this is an alias or the start of."""
    flags = description.get("flags", {})
    name = reserved.SYNONYMS.get(written, written)
    if name in flags:
        name = flags[name].get("same_as", name)
    elif (whole := completed(description, name)) and whole not in {**reserved.REFUSED, **reserved.MOVED}:
        name = whole
    return reserved.SYNONYMS.get(name, name)


def completed(description: Description, start: str) -> str | None:
    """The one flag that starts so, as argparse finds it. A flag that SGLang once had is not the start of another."""
    if any(start == rename.old for rename in renames.RENAMES):
        return None
    fits = set()
    for name, flag in description.get("flags", {}).items():
        if name.startswith(start):
            first = flag.get("same_as", name)
            fits.add(reserved.SYNONYMS.get(first, first))
    return fits.pop() if len(fits) == 1 else None


def number(text: str) -> int | float | None:
    """The number that a text is, as an int where it is whole."""
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return None
    if text.lstrip("+-").replace("_", "").isdigit():
        return int(text)
    return int(float(text)) if float(text).is_integer() else float(text)


def is_named_as_text(flag: str) -> bool:
    """Whether a flag's name says that its value is no number, for where no description does."""
    return bool(_TEXT_BY_NAME.fullmatch(flag))


def _works(flags: Mapping[str, Flag], name: str) -> bool:
    return name in flags and "removed" not in flags[name]


def _boolean(value: Any) -> Any:
    word = str(value).lower()
    if word in _YES or word in _NO:
        return word in _YES
    return value


def _typed(name: str, flag: Flag, value: Any) -> Any:
    takes = flag.get("takes", "?")
    if value is None or isinstance(value, bool):
        return value
    if takes == "0" or (takes == "?" and str(value).lower() in ("true", "false", "yes", "no")):
        return _boolean(value)
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if takes not in ("1", "?") and not isinstance(value, (dict, list)):
        value = re.findall("[0-9]+", str(value)) if re.fullmatch(r"[0-9, ]+", str(value)) else [value]
    if isinstance(value, list) and takes == "1":
        return json.dumps(value, separators=(",", ":"), sort_keys=True)
    if isinstance(value, list):
        return [_word(name, flag, item) for item in value]
    return _word(name, flag, value)


def _word(name: str, flag: Flag, value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    read = number(value)
    is_text = flag["type"] == "str" if "type" in flag else is_named_as_text(name)
    if read is None or (is_text and str(read) != value):  # 1.10 is not the version 1.1
        return flag.get("renamed_choices", {}).get(value, value)
    return read
