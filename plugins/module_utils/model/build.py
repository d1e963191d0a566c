"""What is known of a build on a host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from .advice import Advice
from .description import Description
from .specs import EngineSpec

_SHOWN = 3


class _OfAnImage(TypedDict, total=False):
    runtime_path: str
    overlay: dict[str, str]  # a patched file on the host -> its place in the container


class _FromSource(TypedDict, total=False):
    built: list[str]
    build_requires: list[str]


class _Later(TypedDict, total=False):
    """What depends on the version of the collection that made it."""

    spec: EngineSpec  # what it was made from
    flags: dict[str, Any]  # read from its help, until it has a description
    description: Description  # read it with description_of
    advice: dict[str, Advice]  # on each model that it was asked about


class Build(_OfAnImage, _FromSource, _Later):
    """The record of a finished build."""

    id: str
    kind: str  # wheel, git, path or image
    path: str
    git: str | None
    commit: str | None
    source: str | None  # a working tree
    image: str | None
    runtime: str | None
    version: str  # of SGLang
    python: str
    python_version: str
    command: list[str]  # that starts a server
    kernel_check: str
    packages: list[str]
    patches: list[Any]
    seal: dict[str, str | None]  # a fingerprint of each patched file


class StoredBuild(TypedDict):
    """A build's folder, finished or not."""

    id: str
    path: str
    bytes: int


class Edit(NamedTuple):
    path: str
    what: str  # was edited, was removed or was added
    time: float


class Integrity(NamedTuple):
    edits: Sequence[Edit] = ()
    repaired: Sequence[Sequence[float]] = ()  # for earlier edits, when each was made and when it was undone
    recorded: bool = True  # if not, the next look is slow too, until site.yml has recorded its files

    def spans(self, now: float) -> list[Sequence[float]]:
        """When the build has been edited, up to now."""
        return [*self.repaired, *([[min(edit.time for edit in self.edits), now]] if self.edits else [])]

    def affects(self, started: float) -> bool:
        """Whether a process that began then has loaded an edit."""
        return any(first <= started <= last for first, last in self.spans(started))

    def describe(self) -> str:
        more = f", and {len(self.edits) - _SHOWN} more files differ" if self.edits[_SHOWN:] else ""
        return ", ".join(f"{edit.path} {edit.what}" for edit in self.edits[:_SHOWN]) + more
