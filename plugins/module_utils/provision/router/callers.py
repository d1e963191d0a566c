"""The entries of router_api_keys and router_admin_keys. No message quotes a part of one, since any may be a secret."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...base.errors import HearthError

HEADER_WORD = re.compile(r"[!-~]+")
NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,256}")  # of an alias or a service
MOST_REQUESTS = 10000
_CALLERS_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_ROUTERS_OWN_NAMES = re.compile(r"local|anyone|unknown|key-[0-9]+")
_FIELDS = ("name", "key", "aliases", "max_requests")


@dataclass(frozen=True)
class Key:
    key: str = field(repr=False)
    name: str | None = None
    aliases: tuple[str, ...] | None = None  # None allows all
    max_requests: int | None = None  # None leaves it to router_max_requests_per_key, and 0 sets no limit

    def grant(self) -> dict[str, Any]:
        """What the router is told of the key's holder."""
        given = {"name": self.name, "aliases": self.aliases and list(self.aliases), "max_requests": self.max_requests}
        return {part: value for part, value in given.items() if value is not None}


def admin_keys(entries: Any) -> tuple[str, ...]:
    return tuple(_secret(entry, which) for which, entry in _numbered(entries, "router_admin_keys"))


def api_keys(entries: Any) -> tuple[Key, ...]:
    keys = []
    for which, entry in _numbered(entries, "router_api_keys"):
        if isinstance(entry, Mapping):
            keys.append(_named(entry, which))
        else:
            keys.append(Key(_secret(entry, which)))
    _require_distinct(keys)
    return tuple(keys)


def public_words(keys: Sequence[Key]) -> set[str]:
    """The parts of the entries that are no secret."""
    words: set[str] = set()
    for each in keys:
        words.update([str(each.name), str(each.max_requests), *(each.aliases or ())])
    return words - {each.key for each in keys}


def _numbered(entries: Any, variable: str) -> list[tuple[str, Any]]:
    if not isinstance(entries, (list, tuple)):
        raise HearthError(f"{variable} must be a list, even for one key.")
    return [(f"Key {number} of {variable}", entry) for number, entry in enumerate(entries, 1)]


def _secret(written: Any, which: str) -> str:
    key = str(written)
    if not isinstance(written, (str, int, float)) or not HEADER_WORD.fullmatch(key) or len(key) > 1024:
        raise HearthError(
            f"{which} cannot travel in a header: it must be 1 to 1,024 printable ASCII "
            "characters with no space or newline. Make one with `openssl rand -hex 24`."
        )
    return key


def _named(entry: Mapping[str, Any], which: str) -> Key:
    if not {"name", "key"} <= set(entry) <= set(_FIELDS):
        raise HearthError(
            f"{which} must have `name` and `key`, and may have only `aliases` and `max_requests` besides."
        )
    name, aliases, most = entry["name"], entry.get("aliases"), entry.get("max_requests")
    if not isinstance(name, str) or not _CALLERS_NAME.fullmatch(name):
        raise HearthError(
            f"{which} needs another name: a text of up to 64 ASCII letters, digits and the signs _ . @ -, "
            "which begins with a letter or a digit."
        )
    if _ROUTERS_OWN_NAMES.fullmatch(name):
        raise HearthError(f"{which} needs another name. The router itself uses local, anyone, unknown and key-NUMBER.")
    if "aliases" in entry:
        if not isinstance(aliases, (list, tuple)) or not aliases or not all(map(_is_alias, aliases)):
            raise HearthError(f"{which} has `aliases` that are not a list of one or more names. Omit it to allow all.")
        aliases = tuple(sorted(set(aliases)))
    if "max_requests" in entry:
        if not re.fullmatch(r"[0-9]{1,5}", str(most)) or int(str(most)) > MOST_REQUESTS:
            raise HearthError(
                f"{which} needs a whole number up to {MOST_REQUESTS} as `max_requests`, or 0 for no limit."
            )
        most = int(str(most))
    return Key(_secret(entry["key"], which), name, aliases, most)


def _is_alias(alias: Any) -> bool:
    return isinstance(alias, str) and bool(NAME.fullmatch(alias))


def _require_distinct(keys: list[Key]) -> None:
    secrets = {each.key for each in keys}
    by_secret: dict[str, int] = {}
    by_name: dict[str, int] = {}
    for number, each in enumerate(keys, 1):
        first = by_secret.setdefault(each.key, number)
        if first != number and (each.name or keys[first - 1].name):
            raise HearthError(f"Keys {first} and {number} of router_api_keys are the same. Give each caller its own.")
        if each.name in secrets:
            raise HearthError(f"Key {number} of router_api_keys has a key as its name, and names are not kept secret.")
        if each.name and by_name.setdefault(each.name, number) != number:
            raise HearthError(
                f"Keys {by_name[each.name]} and {number} of router_api_keys have the same name. To rotate a key, "
                "add -old to the old one's name: the metrics then show when it is no longer used."
            )
