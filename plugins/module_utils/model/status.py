"""What status.yml publishes as hearth_status. These keys are public."""

from __future__ import annotations

from typing import Literal, TypedDict

from .past import Author


class ServiceStatus(TypedDict):
    model: str
    engine: str
    state: str
    speed: dict[str, float]
    accepted: str  # the reason why a fall in speed was accepted
    notes: list[str]
    since: int  # the first generation that had it so


class WayBack(TypedDict):
    how: Literal["warm", "cold", "impossible"]
    seconds: float | None
    problems: list[str]


class GenerationStatus(TypedDict):
    number: int
    parent: int | None
    run: str
    kind: str
    time: float
    made_by: Author | None
    releases: dict[str, str]  # by service, as the next two are
    services: dict[str, ServiceStatus]
    changes: dict[str, list[str]]  # since its parent
    way_back: WayBack


class StandbyStatus(TypedDict):
    asleep: bool
    seconds_left: int


class CardStatus(TypedDict):
    index: int
    uuid: str
    name: str
    memory_used: int
    release: str | None
    shares: dict[str, float]  # by release


class DeadCard(TypedDict):
    uuid: str
    services: list[str]
    problem: str  # as in "the card is missing"


class OpenChange(TypedDict):
    run: str
    kind: str


class Pending(TypedDict):
    """A change that waits for approval."""

    run: str
    generation: int
    expires: str


class OutOfService(TypedDict):
    """The host fails /health, and still serves whoever calls it."""

    since: float
    run: str  # the last maintenance
    kept: bool  # the operator asked for it to stay out. Otherwise its maintenance has yet to succeed.


class HostStatus(TypedDict):
    committed: int
    generations: list[GenerationStatus]
    releases: dict[str, str]  # the state of each
    standby: dict[str, StandbyStatus]
    aliases: dict[str, str | None]
    gpus: list[CardStatus]  # those that the driver shows
    dead_cards: list[DeadCard]
    driver: str | None  # the loaded version
    out_of_service: OutOfService | None
    pins: dict[str, str]
    change: OpenChange | None
    pending: Pending | None
    trouble: str | None  # what keeps the committed generation from being whole
    drift: list[str]
    warnings: list[str]
    evidence: str | None  # the last attempt's folder
