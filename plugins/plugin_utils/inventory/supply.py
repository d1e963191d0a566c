"""What the collection supplies to one service. The service keeps what it first used, unless that is unsafe."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from ...module_utils.model.pins import pin_name

DEFAULT_VERSION = "default version"
_SAFETY_FIX = re.compile(r"^(?:# )?Safety-fix: ([0-9]+)$", re.MULTILINE)


def lock_of(version: str) -> str:
    return f"lock of SGLang {version}"


def default_patches_of(version: str) -> str:
    return f"list of default patches for SGLang {version}"


def patch_for(name: str, version: str | None) -> str:
    return f"patch {name} for SGLang {version or 'of any version'}"


def recipe_file(recipe: str, path: str) -> str:
    """`recipe` is the one that the service names, so that naming another one takes all of today's files."""
    return f"{path} of recipe {recipe}"


def safety_fixes(text: str) -> int:
    """How many safety fixes a lock, a patch or a recipe says that it has had."""
    return sum(map(int, _SAFETY_FIX.findall(text)))


class Supply:
    """Each thing is a text, which is empty where the collection has nothing. `pinned` has the host's, by name."""

    def __init__(self, service: str = "", pinned: Mapping[str, str] | None = None) -> None:
        self._service, self._pinned = service, dict(pinned or {})
        self.used: dict[str, str] = {}  # by the pin's name
        self._newer: set[str] = set()
        self._fixed: set[str] = set()

    def take(self, what: str, today: str, meaning: Callable[[str], object] = str) -> str:
        """The text to use. `meaning` leaves out the prose, whose change is no news."""
        text = self._pinned.get(pin_name(self._service, what), today)
        if safety_fixes(today) > safety_fixes(text):
            self._fixed.add(what)
            text = today
        elif text != today and not (text and today and meaning(text) == meaning(today)):
            self._newer.add(f"{what} ({today})" if what == DEFAULT_VERSION else what)
        self.used[pin_name(self._service, what)] = text
        return text

    def pinned(self, what: str) -> str | None:
        return self._pinned.get(pin_name(self._service, what))

    def unpin(self, what: str) -> None:
        self._pinned.pop(pin_name(self._service, what), None)
        self._newer.discard(what)

    def has_fixed(self, what: str) -> bool:
        return what in self._fixed

    def notes(self) -> list[str]:
        """For the plan."""
        notes = [f"{self._service} takes today's {what}, which is a safety fix." for what in sorted(self._fixed)]
        if self._newer:
            notes.append(
                f"{self._service} stays on what it first used. The collection has a newer "
                f"{', '.join(sorted(self._newer))}. To take that, add -e hearth_update_pins=true."
            )
        return notes
