"""Which keys come and go, and changing nothing but the keys.

A key is named by its place in the inventory's list. Anything computed from it would let a reader test guesses.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...base.files import locked, make_folder, read_if_sound
from ...base.layout import Layout
from . import access
from .places import Places, write_for_router
from .settings import Settings, parse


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
        wanted.update(clients=stored["clients"], numbered=stored.get("numbered", False))
        notes.append("The callers' keys stay, because router_api_keys is empty. Run with --tags router to drop them.")
    revokes = any(set(stored.get(kind, [])) - set(wanted[kind]) for kind in ("clients", "admins"))
    changes = _differences(stored, wanted) if revokes else []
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
            lines.append(f"Key {number} of {variable} is added.")
        for number in _places_of_others(before, after):
            which = f"The key that was number {number} of" if stored.get("numbered") else "A key that is no longer in"
            lines.append(f"{which} {variable} is revoked.")
    if stored.get("clients") and not wanted["clients"]:
        lines.append("The router will ask callers for no key.")
    return lines


def _places_of_others(digests: Sequence[str], known: Sequence[str]) -> list[int]:
    return [number for number, digest in enumerate(digests, 1) if digest not in known]
