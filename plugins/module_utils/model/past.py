"""What a host tells of its history, so that a controller can set it beside that of other hosts."""

from __future__ import annotations

from typing import TypedDict


class Author(TypedDict):
    """Where a generation came from. A text is empty if it is not known."""

    who: str
    commit: str  # of the inventory's git repository
    reason: str


class Begun(TypedDict):
    """A change that set out to alter what a host serves. It may never have been committed."""

    run: str
    services: list[str]  # that it alters
    after: list[str]  # the changes that had ended on the fleet's hosts when it looked


class Edition(TypedDict):
    """A service in a generation, in terms that mean the same on every host."""

    content: str  # a digest. The ranks of one model have the same.
    release: str  # which only this host knows
    since: str  # the change that first brought the release
    started: bool
    ranks: list[str]  # its hosts, if it spans several


Editions = dict[str, Edition]  # by service


class Served(TypedDict):
    """A generation."""

    number: int
    replaced: int | None
    run: str  # empty for one that a rollback made
    services: Editions


class Past(TypedDict):
    """A host's history, as far as it concerns the service that was asked about, or else all of them."""

    begun: list[Begun]  # oldest first, whichever services they alter
    newest: str  # the last change that counts, whatever became of it. Empty if there is none.
    open: str  # the promotion that is in progress or waits for approval
    in_force: list[str]  # the change that brought what is served, and then those that have left it as it was
    only_parks: bool  # that change stopped services, and did nothing else
    undone: list[str]  # the changes that rollbacks have taken back since the last promotion
    committed: int
    generations: list[Served]  # oldest first


class Destination(TypedDict):
    """Where a rollback would take a host."""

    number: int
    before: Editions
    after: Editions


class Standing(TypedDict):
    """What a rollout needs to know of every host of the fleet, also of one that it leaves alone."""

    ended_run: str  # the last change that is no longer open
    open_run: str
    open_after: list[str] | None  # what had ended when that one looked, if it is known
    pins: dict[str, str]
    left_pins: dict[str, list[str]]  # the values from which the host has been moved, or rolled back
