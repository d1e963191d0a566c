"""Finding the build that has a given content. Its name only tells it from the others."""

from __future__ import annotations

from ...base import migration
from ...base.errors import HearthError
from ...base.files import read_if_sound
from ...base.layout import Layout
from ...model.specs import EngineSpec
from . import identity, store


def name_of(layout: Layout, pinned: EngineSpec) -> str:
    """The name of the stored build that is this engine, or else the one that it will get."""
    new_name, wanted = identity.build_id(pinned), identity.content(pinned)
    if (layout.builds / new_name / store.RECORD).exists():
        return new_name
    for path in sorted(layout.builds.glob(f"[!.]*/{store.RECORD}")):
        record = read_if_sound(path)
        if record is None:
            continue
        if "spec" in record and _content(record["spec"]) == wanted:
            return path.parent.name
        if "spec" not in record and migration.build_name(wanted) == path.parent.name:
            return path.parent.name
    return new_name


def _content(stored: EngineSpec) -> object:
    """A spec that today's code refuses is like no other."""
    try:
        return identity.content(stored)
    except HearthError:
        return None
