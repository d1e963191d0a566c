"""What the planner reads and writes. Releases are plain ids here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Optional

Routes = Mapping[str, Optional[str]]  # alias -> release; None answers 503
Action = Literal[
    "start",
    "wake",
    "together",
    "prove",
    "route",
    "prove_routed",
    "drain",
    "stop",
    "sleep",
    "keep",
    "withdraw",
    "settle",
    "read",
    "measure",
    "recheck",
    "approve",
    "commit",
]


WHOLE_CARD = 1.0000005  # shares are compared to six places


def overbooked(shares: Iterable[float]) -> bool:
    return sum(shares) > WHOLE_CARD


@dataclass(frozen=True)
class Claim:
    """What a release occupies while it runs."""

    exclusive: frozenset[str] = frozenset()  # GPUs and ports
    memory: int = 0  # bytes of host memory
    shares: Mapping[str, float] = field(default_factory=dict)  # of GPUs that others may have a share of too
    service: str = ""

    @property
    def places(self) -> frozenset[str]:
        return self.exclusive.union(self.shares)

    def excludes(self, other: Claim) -> bool:
        """Whether one of the two needs all of something that the other uses."""
        return bool(self.exclusive & other.places or other.exclusive & self.places)

    def is_crowded_by(self, others: Iterable[Claim]) -> bool:
        """Whether they leave less than its share of a card."""
        claims = [self, *others]
        return any(overbooked(each.shares.get(card, 0) for each in claims) for card in self.shares)

    def fits_beside(self, others: Iterable[Claim]) -> bool:
        """Host memory aside."""
        listed = list(others)
        return not any(map(self.excludes, listed)) and not self.is_crowded_by(listed)


@dataclass(frozen=True)
class Situation:
    """The host as it is."""

    claims: Mapping[str, Claim]  # of every release that runs or is wanted
    running: frozenset[str]
    routes: Routes
    memory: int  # what all releases together may use
    asleep: Mapping[str, int] = field(default_factory=dict)  # not among `running` -> host memory beyond the claim
    loading: frozenset[str] = frozenset()  # among `running`: others may be waiting for their turn on a shared card

    def held_by(self, sleeper: str) -> int:
        return self.claims[sleeper].memory + self.asleep[sleeper]


@dataclass(frozen=True)
class Goal:
    """The host as it should be."""

    releases: tuple[str, ...]
    routes: Routes
    proven: frozenset[str] = frozenset()  # need no gates, if they are running
    spare: frozenset[str] = frozenset()  # may stay loaded or asleep, unless they are in the way
    standby: Mapping[str, int] = field(default_factory=dict)  # are to wait, if there is room -> what sleeping takes
    concurrent: frozenset[str] = frozenset()  # may load at the same time as each other


@dataclass(frozen=True)
class Step:
    """One action. Its route changes are made first, in one switch.

    start or wake, prove, route, prove_routed: bring a release in.
    together: the steps that follow, and that bring these releases in, need not wait for each other's.
    drain, stop or sleep: take one out.
    keep: leave one loaded, on standby.
    withdraw: only change routes.
    settle: every alias that has a wanted owner is served by it; what follows only removes things.
    read, measure, recheck, approve, commit: added by whoever carries out the plan.
    """

    action: Action
    release: str | None = None
    routes: Routes = field(default_factory=dict)
    drop: tuple[str, ...] = ()  # aliases that cease to exist
    together: tuple[str, ...] = ()


def after(routes: Routes, step: Step) -> dict[str, str | None]:
    """The routes once a step has made its changes."""
    changed = {**routes, **step.routes}
    for alias in step.drop:
        changed.pop(alias, None)
    return changed


def releases_with(steps: Iterable[Step], *actions: Action) -> list[str]:
    """The releases to which these steps do one of the actions, in their order."""
    return [step.release for step in steps if step.release and step.action in actions]


def aliases_of(routes: Routes, release: str | None) -> list[str]:
    """The aliases that lead to a release, or with None those that are down."""
    return sorted(alias for alias, owner in routes.items() if owner == release)
