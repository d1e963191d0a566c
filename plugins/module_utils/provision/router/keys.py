"""Which keys come and go, and changing nothing but the keys.

A key is known by its name and its place in the inventory's list. Anything computed from it would let a reader test
guesses.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...base.files import locked, make_folder, read_if_sound
from ...base.layout import Layout
from . import access
from .places import Places, write_for_router
from .settings import Settings, parse

Grant = Mapping[str, Any]  # a key's name, aliases and limit


def key_changes(places: Places, settings: Settings) -> list[str]:
    """A sentence for each key that comes or goes."""
    return _differences(read_if_sound(places.keys) or {}, access.digests(settings))


def set_keys(layout: Layout, settings: Mapping[str, Any], check_mode: bool) -> tuple[bool, list[str]]:
    """Put the keys in force on an installed router, whatever else it lacks. Returns whether any changed, and which.

    The run has failed, perhaps for an old inventory, so keys are added only in place of others that it revokes.
    An empty list of callers' keys is not applied. It would let everyone in, at an address that may still be public.
    """
    places, wanted = Places.of(layout), access.digests(parse(settings))
    stored, local = read_if_sound(places.keys), access.local_key(places)
    if stored is None or local is None:
        return False, []
    notes = []
    if stored["clients"] and not wanted["clients"]:
        wanted.update(clients=stored["clients"], callers=_grants(stored), numbered=stored.get("numbered", False))
        notes.append("The callers' keys stay, because router_api_keys is empty. Run with --tags router to drop them.")
    revokes = any(set(stored.get(kind, [])) - set(wanted[kind]) for kind in ("clients", "admins"))
    changes = _differences(stored, wanted) if revokes or _takes_an_alias_away(stored, wanted) else []
    if changes and not check_mode:
        make_folder(places.lock.parent)
        with locked(places.lock):
            write_for_router(places.keys, access.render_digests(wanted, local))
    return bool(changes), [*changes, *notes]


def _differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    lines = []
    for kind, variable in (("clients", "router_api_keys"), ("admins", "router_admin_keys")):
        before, after = stored.get(kind, []), wanted[kind]
        for number in _places_of_others(after, before):
            lines.append(f"Key {number} of {variable}{_name(wanted, kind, number)} is added.")
        for number in _places_of_others(before, after):
            which = f"The key that was number {number} of" if stored.get("numbered") else "A key that is no longer in"
            lines.append(f"{which} {variable}{_name(stored, kind, number)} is revoked.")
    for number, before, after in _kept(stored, wanted):
        if before != after:
            name = _name(wanted, "clients", number)
            lines.append(f"Key {number} of router_api_keys{name} gets another name, other aliases or another limit.")
    if stored.get("clients") and not wanted["clients"]:
        lines.append("The router will ask callers for no key.")
    return lines


def _grants(keys: Mapping[str, Any]) -> list[Grant]:
    """One for each caller's key. A router from before keys had names has none stored."""
    return keys.get("callers") or [{}] * len(keys.get("clients", []))


def _name(keys: Mapping[str, Any], kind: str, number: int) -> str:
    if kind != "clients" or "name" not in _grants(keys)[number - 1]:
        return ""
    return f" ({_grants(keys)[number - 1]['name']})"


def _kept(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[tuple[int, Grant, Grant]]:
    """Each caller's key that stays: its place in the list, and its grant before and after."""
    before = dict(zip(stored.get("clients", []), _grants(stored)))
    for number, (digest, after) in enumerate(zip(wanted["clients"], _grants(wanted)), 1):
        if digest in before:
            yield number, before[digest], after


def _takes_an_alias_away(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    for _number, before, after in _kept(stored, wanted):
        if "aliases" in after and ("aliases" not in before or set(before["aliases"]) - set(after["aliases"])):
            return True
    return False


def _places_of_others(digests: Sequence[str], known: Sequence[str]) -> list[int]:
    return [number for number, digest in enumerate(digests, 1) if digest not in known]
