"""What this host's services keep of the collection's supplies. The controller lays the inventory over it."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.pins import Earlier, Pinned, pins_of, service_of
from ...model.release import Named, StoredRelease
from .state import Generation, State


def pinned(state: State, generation: Generation, releases: Mapping[str, Named]) -> Pinned:
    texts = {}
    for name, pin in generation["pins"].items():
        if service_of(name) and pin in state.texts:
            texts[name] = state.texts[pin]
    earlier = {}
    for service in unpinned_services(generation):
        release = releases.get(generation["services"][service]["release"])
        if isinstance(release, StoredRelease) and release.supplied_by:
            engine = release.engine
            wheel = not engine.get("image") and not engine.get("commit")
            earlier[service] = Earlier(
                collection=release.supplied_by, recipe=release.recipe, version=engine.get("version"), wheel=wheel
            )
    return Pinned(texts=texts, earlier=earlier)


def unpinned_services(generation: Generation) -> list[str]:
    return sorted(generation["services"].keys() - set(map(service_of, generation["pins"])))


def contradicts(found: Pinned, supplied: Mapping[str, str]) -> bool:
    """Whether an inventory that was laid over these texts has to be laid again."""
    if any(service_of(name) in found["earlier"] for name in supplied):
        return True
    return any(found["texts"].get(name, text) != text for name, text in supplied.items())


def keep_texts(state: State, supplied: Mapping[str, str]) -> None:
    for name, pin in pins_of(supplied).items():
        state.texts[pin] = supplied[name]
