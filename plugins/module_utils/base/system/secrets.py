"""Telling secrets from settings, and keeping them out of whatever is shown or stored."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"
_SHORTEST_INSIDE_A_WORD = 8
# A password may hold a slash, but a port that a path follows is none.
_LOGIN = r"""(?<=://)(?:[^/\s]{1,4096}|[^/\s:@]{1,256}:(?![0-9]+/)[^\s"']{1,256})(?=@)"""
_SHAPES = "|".join(
    (
        _LOGIN,
        r"(?<=Bearer )[\w.~+/=-]{8,}",
        r"(?<=Basic )(?=[a-z]*[0-9A-Z])[A-Za-z0-9+/]{16,}=*",
        r"\b(?:(?:hf|gh[pousr])_[A-Za-z0-9]{16}|(?:sk-|glpat-|github_pat_)[\w-]{20})[\w-]*",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\beyJ[\w-]{1,1024}\.[\w-]+\.[\w-]+",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*",
    )
)
# A value after a telling name. A number is a count, as in "#new-token: 812".
_TELLING = r"(?:api|access|secret|private|account)[_-]?key|token|secret|passw(?:or)?d|[?&](?:key|sig)|signature(?==)"
_NAMED = rf"""(?i)((?:{_TELLING})['"]?(?:\s*[=:]\s*|\s+(?=\S{{16}}))['"]?)(?![0-9]+\b)([^\s'",]+)"""
_BARE_LOGIN = r"^[^\s:/@]+:[^\s/]+(?=@[\w.-]+(?::[0-9]+)?/?$)"  # of a proxy that is written without its scheme
_ALWAYS = r"(^|_)(secrets?|pass|pwd)(_|$)|pass(word|wd|phrase)|(api|access)_?key$"
_UNLESS_A_NUMBER = r"(^|_)(token|keys?|credentials?|auth|authorization|cookie|dsn|headers|(?<!no_)proxy)$"
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "none", "null", MASK)


def scrub(text: str, known: Iterable[str | None] = ()) -> str:
    """A text without the known secrets and whatever looks like one. Clip it afterwards, or half of one may stay."""
    return _hide(text, "|".join([*map(re.escape, _spellings(known)), _SHAPES]), MASK)


def scrub_record(record: Any, known: Iterable[str | None] = ()) -> Any:
    """A scrubbed copy that any JSON reader accepts."""
    hidden = pattern(known)

    def copy(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {copy(str(key)): copy(each) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            return [copy(each) for each in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None
        return value if value is None or isinstance(value, (int, float)) else _hide(str(value), hidden, "[secret]")

    return copy(record)


def hide(text: str, known: Iterable[str | None] = ()) -> str:
    """For our own sentences, in which `scrub` would take the word after "token:" for a secret."""
    return re.sub(pattern(known), MASK, text)


def pattern(known: Iterable[str | None]) -> str:
    """Matches the known secrets, and what has the shape of one. One as short as "a" must be a whole word."""
    literals = [
        re.escape(each) if len(each) >= _SHORTEST_INSIDE_A_WORD else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in _spellings(known)
    ]
    return "|".join([*literals, _SHAPES])


def masked(name: str, value: Any, declared: bool = False) -> Any:
    """The value of a flag or a variable, with MASK for each part that is a secret. If `declared`, every part is."""
    if isinstance(value, Mapping):
        inner = declared or _is_secret(name, "text")
        return {key: masked(str(key), each, inner) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(name, each, declared) for each in value]
    if value is None or isinstance(value, bool) or value == "":
        return value
    return MASK if declared or _is_secret(name, str(value)) else value


def texts(value: Any, mask: Any) -> Iterator[str]:
    """What must never be printed of a value, given what `masked` made of it."""
    if isinstance(value, (Mapping, list)):
        for key in value if isinstance(value, Mapping) else range(len(value)):
            yield from texts(value[key], mask[key])
    elif value != mask:
        yield from (str(value), *str(value).splitlines(), *_parts(str(value)))


def shown(name: str, value: Any) -> str:
    """The value of a flag or an environment variable, as a diff may show it."""
    safe = masked(name, value)
    return safe if isinstance(safe, str) else json.dumps(safe)


def without_login(url: str) -> str:
    """The URL that names the same place, and is safe to store."""
    return re.sub(_LOGIN + "@", "", url)


def logins(text: str) -> list[str]:
    """The USER:PASSWORD of every URL in a text."""
    return re.findall(_LOGIN, text)


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    if value.lower() in _SWITCHES:
        return False
    is_setting = re.fullmatch(r"[0-9.e+-]{1,12}|<.*>", value)  # a count, or one of a tokenizer's special tokens
    return bool(re.search(_ALWAYS, words) or (re.search(_UNLESS_A_NUMBER, words) and not is_setting) or _parts(value))


def _parts(text: str) -> list[str]:
    """The secrets inside a longer text."""
    found = [*re.findall(f"{_SHAPES}|{_BARE_LOGIN}", text), *(match[2] for match in re.finditer(_NAMED, text))]
    found += [login.partition(":")[2] for login in found if ":" in login]
    try:
        inner = json.loads(text) if text.lstrip().startswith("{") else None
    except ValueError:
        inner = None
    return [*found, *map(unquote, found), *texts(inner, masked("", inner))]


def _spellings(known: Iterable[str | None]) -> list[str]:
    """As JSON and Python quote them, also inside each other. Longest first, since one secret may hold another."""
    found = {each for each in known if each and not each.isspace()}
    for _depth in range(2):
        found |= {quoted[1:-1] for each in found for quoted in (json.dumps(each), repr(each), repr(f'{each}"')[:-1])}
    return sorted(found, key=lambda each: (-len(each), each))


def _hide(text: str, hidden: str, mask: str) -> str:
    return re.sub(_NAMED, rf"\1{mask}", re.sub(hidden, mask, text))
