"""What is known of a build on a host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_SHOWN = 3


class Edit(NamedTuple):
    path: str
    what: str  # was edited, was removed or was added
    time: float


class Integrity(NamedTuple):
    edits: Sequence[Edit] = ()
    repaired: Sequence[Sequence[float]] = ()  # for earlier edits, when each was made and when it was undone
    recorded: bool = True  # if not, the next look is slow too, until the build is tended

    def spans(self, now: float) -> list[Sequence[float]]:
        """When the build has been edited, up to now."""
        return [*self.repaired, *([[min(edit.time for edit in self.edits), now]] if self.edits else [])]

    def affects(self, started: float) -> bool:
        """Whether a process that began then has loaded an edit."""
        return any(first <= started <= last for first, last in self.spans(started))

    def describe(self) -> str:
        more = f", and {len(self.edits) - _SHOWN} more files differ" if self.edits[_SHOWN:] else ""
        return ", ".join(f"{edit.path} {edit.what}" for edit in self.edits[:_SHOWN]) + more
