"""What every action is given: one step, and the change that it belongs to."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from ...model.machine import Machine
from ...model.plan import Action
from ...model.protocol import Report
from ...model.release import Release
from ..change.model import Change, ChangeStep, Cursor
from . import lifecycle
from .subjects import Subject, subject_of

REPORT_EVERY = 20  # seconds after which a long step pauses, so that the operator hears from it


class StepRun:
    """One go at a step. An action that is not done within `seconds` sets `paused`, and is run again later."""

    def __init__(
        self,
        machine: Machine,
        change: Change,
        step: ChangeStep,
        releases: Mapping[str, Release],
        cursor: Cursor,
        seconds: float = REPORT_EVERY,
        company: int = 1,
    ) -> None:
        self.machine = machine
        self.change = change
        self.step = step
        self.releases = releases
        self.cursor = cursor  # where the action keeps its place
        self.seconds = seconds
        self.company = company  # how many releases start at once
        self.lines: list[str] = []  # for the operator
        self.paused = False
        self.report: Report | None = None  # from an action that ends the change's run
        self._pause_at = machine.clock.monotonic() + seconds

    @cached_property
    def release(self) -> Release:
        return self.releases[self.step.release or ""]

    @cached_property
    def subject(self) -> Subject:
        return subject_of(self.machine, self.change, self.release, self.releases)

    def say(self, *lines: str) -> None:
        self.lines += lines

    def is_due_to_pause(self) -> bool:
        return self.machine.clock.monotonic() > self._pause_at

    def is_ahead(self, action: Action) -> bool:
        later = self.change.steps[self.change.done + 1 :]
        return any(step.action == action for step in later)

    def require_same_process(self, when: str) -> None:
        invocation = self.change.invocations[self.release.id]
        lifecycle.require_same_process(self.machine, self.release, invocation, when)
