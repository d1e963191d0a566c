"""A change: one run's way from what is running to a generation, and how far it has come."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, TypedDict

from ...model.attempt import Attempt
from ...model.machine import Clock
from ...model.plan import Step
from ...model.protocol import NextStep
from ...model.specs import Cluster
from ..generation.state import Generation
from ..release.sleepers import Rest

GUARD = "guard"  # the run id of what the host does by itself
Kind = Literal["promotion", "rollback", "restore", "comparison", "rehearsal"]  # the last is never stored


@dataclass(frozen=True)
class ChangeStep(Step):
    """The planner's step, with what the operator and the other hosts need to know of it."""

    title: str = ""
    retiring: bool = False  # nothing waits for what it frees
    service: str | None = None  # with `cluster`, for a release that spans hosts
    cluster: Cluster | None = None
    hung: bool = False  # its release's requests will never finish
    rest: Rest | None = None  # for sleep and keep


class Starting(TypedDict):
    began: float  # on the monotonic clock, as is `moved`
    moved: float  # when it last showed progress
    fresh: bool  # we started it
    invocation: str
    looked: float  # when `seen` was taken
    seen: tuple[str, float, int]  # a digest of the end of its log, its CPU seconds, and the bytes that it has read


class Cursor(TypedDict, total=False):
    """How far a step that has paused has come."""

    began: float  # on the wall clock, as the log is
    timer: float  # the same moment on the monotonic clock
    wait: Starting
    checks: int
    reading: bool
    lanes: dict[str, Lane]  # by release


class Lane(TypedDict):
    """How far one of the releases that start together has come."""

    done: int
    cursor: Cursor


@dataclass
class Change:
    run: str
    kind: Kind
    target: Generation
    steps: list[ChangeStep]
    attempt: Attempt  # the evidence so far
    done: int = 0
    cursor: Cursor = field(default_factory=Cursor)
    deadline: float = 0  # on the monotonic clock: the end of the lease, or of the wait for approval
    pending: bool = False
    approval_expiry: float = 0  # seconds; 0 when no approval is needed
    idle_gpus: list[str] = field(default_factory=list)
    invocations: dict[str, str] = field(default_factory=dict)  # release -> the process that was proven
    failed: dict[str, str] = field(default_factory=dict)  # release -> why
    failed_gates: list[str] = field(default_factory=list)  # releases that loaded, but answered wrongly
    stay_stopped: list[str] = field(default_factory=list)  # releases that a person stopped
    comparison: str | None = None  # the run of the interrupted comparison that this restore clears up after

    @property
    def restoring(self) -> bool:
        """Whether its target is committed already. Then a completion is proof enough, and a failure stops nothing."""
        return self.kind in ("rollback", "restore")

    def seconds_left(self, clock: Clock) -> float:
        return self.deadline - clock.monotonic()

    def covered_by(self, index: int) -> list[ChangeStep]:
        """The steps after this one that it carries out itself. Only `together` has any."""
        names = self.steps[index].together
        return list(takewhile(lambda step: step.release in names, self.steps[index + 1 :]))

    def upcoming(self) -> list[NextStep]:
        """The steps that a run is to do now: to the end, or to the wait for approval."""
        found = []
        index = self.done
        while index < len(self.steps):
            step = self.steps[index]
            found.append(
                NextStep(
                    index=index,
                    action=step.action,
                    title=step.title,
                    retiring=step.retiring,
                    service=step.service,
                    cluster=step.cluster,
                )
            )
            if step.action == "approve":
                break
            index += 1 + len(self.covered_by(index))
        return found
