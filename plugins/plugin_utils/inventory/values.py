"""One canonical form for each kind of value that people write in several ways."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.base.spelling import suggest
from .problems import Problems
from .source import AMBIGUOUS, Unquoted

TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
GIGABYTES = {"": 1, "m": 1e-3, "g": 1, "t": 1e3, "mi": 2**20 / 1e9, "gi": 2**30 / 1e9, "ti": 2**40 / 1e9}
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*(_[0-9]+)*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def kind(value: Any) -> str:
    if value is None:
        return "empty"
    return "a mapping" if isinstance(value, Mapping) else "a list" if isinstance(value, list) else f"{value!r}"


def text(value: Any) -> str:
    """One line of text. A whole number counts as its digits."""
    if isinstance(value, bool):
        words = "yes, on or true" if value else "no, off or false"
        raise HearthError(f"YAML reads {words} as a boolean, and text is needed here. Put the word in quotes.")
    if isinstance(value, float):
        raise HearthError(
            f"YAML reads it as the number {value}, and text is needed here. Quote it, or 3.10 would become 3.1."
        )
    if not isinstance(value, (str, int)) or not str(value).strip():
        raise HearthError(f"It is {kind(value)}, and one line of text is needed. Give a value, or remove the key.")
    line = str(value).strip()
    if CONTROL.search(line):
        raise HearthError("It holds a line break or a control character. Write it on one line.")
    return line


def as_it_stands(unexpanded: str) -> str:
    return (
        f"No shell expands {unexpanded} here, so the engine gets that text as it stands. "
        "Write the value itself, or an Ansible variable as {{ name }}."
    )


def matching(value: Any, pattern: str, fix: str) -> str:
    line = text(value)
    if not re.fullmatch(pattern, line, re.ASCII):
        raise HearthError(f"{line!r} is not allowed. {fix}")
    return line


def choice(value: Any, choices: Collection[str]) -> str:
    word = text(value).lower()
    if word not in choices:
        raise HearthError(f"{word!r} is not known. {suggest(word, choices)}")
    return word


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in TRUTH:
        raise HearthError(f"It is {kind(value)}. Write true or false.")
    return TRUTH[word]


def refuse_ambiguous(value: Any) -> None:
    """Stop at a number that YAML and a person read differently."""
    if isinstance(value, Unquoted) and not NUMBER.fullmatch(value):
        raise HearthError(f"{value} {AMBIGUOUS}")


def number(value: Any) -> int | float:
    """An int where the value is whole, so that 2, 2.0 and "2" are equal."""
    refuse_ambiguous(value)
    word = str(value).strip()
    if isinstance(value, bool) or not NUMBER.fullmatch(word) or not math.isfinite(float(word)):
        raise HearthError(f"It is {kind(value)}. Write a number with no separator or unit, as 262144 or 0.85.")
    if word.lstrip("+-").replace("_", "").isdigit():
        return int(word)
    return int(float(word)) if float(word).is_integer() else float(word)


def whole(value: Any, least: int = 0, most: float = math.inf) -> int:
    result = number(value)
    if not isinstance(result, int) or not least <= result <= most:
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise HearthError(f"It is {result}. Write a whole number {span}.")
    return result


def gigabytes(value: Any) -> int | float:
    """A size in GB (10^9 bytes), from a number or from text such as "1.5 TB" or "512GiB"."""
    refuse_ambiguous(value)
    match = re.fullmatch(r"([0-9._]+)\s*(?:([mgt]i?)b?)?", str(value).strip().lower())
    if not match:
        raise HearthError(f"It is {kind(value)}. Write a size in GB, as 400 or 1.5 TB.")
    return number(round(number(match[1]) * GIGABYTES[match[2] or ""], 3))


def items(value: Any) -> list[Any]:
    """A list, where one item may stand alone."""
    return [] if value is None else value if isinstance(value, list) else [value]


def words(value: Any) -> list[str]:
    """A list of names, or names with commas or spaces between them."""
    return [word for item in items(value) if item != "" for word in re.split(r"[,\s]+", text(item)) if word]


def mapping(value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        shown = "a list" if isinstance(value, list) else "a single value"
        raise HearthError(f"It is {shown}, and a mapping is needed. Write one `key: value` a line, with no dash.")
    return {str(key).strip(): item for key, item in (value or {}).items()}


def snake(key: str) -> str:
    return key.lower().replace("-", "_")


def fields(
    value: Any, known: Collection[str], problems: Problems, path: str = "", hints: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """The known keys of a mapping, with dashes and capitals forgiven. Any other key is reported."""
    found: dict[str, Any] = {}
    with problems.at(path):
        for written, item in mapping(value).items():
            key, place = snake(written), f"{path}.{written}".lstrip(".")
            if key not in known:
                problems.error(place, f"There is no such key. {(hints or {}).get(key) or suggest(key, known)}")
            elif key in found:
                problems.error(place, f"{key} is given twice, in two spellings. Keep one.")
            else:
                found[key] = item
    return found


def json_value(value: Any) -> Any:
    """Free-form data with its keys sorted. Quoted text stays text."""
    if isinstance(value, Mapping):
        return {str(key): json_value(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [json_value(item) for item in value]
    if isinstance(value, Unquoted):
        return float(value) if re.fullmatch(r"-?[0-9]+\.[0-9]*(e[-+][0-9]+)?", value) else number(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise HearthError(f"{value} cannot be written as JSON. Write a finite number.")
    if value is not None and not isinstance(value, (str, int, float)):
        raise HearthError(f"{value!r} cannot be written as JSON. Put it in quotes.")
    return value


def loose(value: Any) -> Any:
    """A value whose type nobody declares: "2" is the number and "true" the boolean."""
    if isinstance(value, list):
        return [loose(item) for item in value]
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return boolean(value)
    if not isinstance(value, (bool, Mapping)) and NUMBER.fullmatch(str(value).strip()):
        return number(value)
    return json_value(value)
