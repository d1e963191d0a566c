"""Bringing in several releases at once. Each goes through its own steps, and waits for no other."""

from __future__ import annotations

from collections.abc import Callable

from ...base.errors import HearthError
from ..change import routing
from ..change.checks import direct_target
from ..change.model import ChangeStep, Lane
from ..release import cards
from ..reports import progress
from . import failure
from .step_run import StepRun

BRIEF = 10  # seconds that one release's first completion may keep the others waiting


def bring_in(run: StepRun, perform: Callable[[StepRun], None]) -> None:
    """Take turns at the steps that this one covers, until all are done or it is time to pause."""
    turns = _Turns(run, perform)
    while turns.unfinished():
        names = turns.unfinished()
        if run.is_due_to_pause():
            run.say(*map(turns.waiting_for, names))
            run.paused = True
            return
        at_work = [name for name in names if turns.take(name, forced=False)]
        if not at_work:
            turns.take(names[0], forced=True)
        if turns.unfinished():
            run.machine.clock.sleep(0.5)


class _Turns:
    """Each release's steps, and how far it has come."""

    def __init__(self, run: StepRun, perform: Callable[[StepRun], None]) -> None:
        self.run = run
        self.perform = perform
        self.lanes = run.cursor.setdefault("lanes", {})
        self.steps: dict[str, list[ChangeStep]] = {}
        covered = run.change.covered_by(run.change.done)
        for name in run.step.together:
            self.lanes.setdefault(name, Lane(done=0, cursor={}))
            self.steps[name] = [step for step in covered if step.release == name]

    def has_steps(self, name: str) -> bool:
        return self.lanes[name]["done"] < len(self.steps[name]) and name not in self.run.change.failed

    def unfinished(self) -> list[str]:
        return list(filter(self.has_steps, self.steps))

    def take(self, name: str, forced: bool) -> bool:
        """Do a release's steps, up to one that has to wait. Returns False if that one was put off."""
        lane = self.lanes[name]
        while self.has_steps(name):
            step = self.steps[name][lane["done"]]
            if not forced and not lane["cursor"] and self._would_block(step):
                return False
            turn = self._do(step, lane)
            if turn.paused:
                self.run.say(*turn.lines)
                break
            self.run.say(step.title)
            for line in turn.lines:
                self.run.say(f"  {line}")
            lane["done"] += 1
            lane["cursor"] = {}
            forced = False
        return True

    def _do(self, step: ChangeStep, lane: Lane) -> StepRun:
        """Have one go at a release's step. A failure ends only this release's steps."""
        machine = self.run.machine
        change = self.run.change
        releases = self.run.releases
        turn = StepRun(machine, change, step, releases, lane["cursor"], company=len(self.steps))
        try:
            self.perform(turn)
        except (HearthError, OSError) as error:
            name = step.release or ""
            change.failed[name] = failure.record(machine, change, releases.get(name), error)
            routing.hold(machine, routing.awaited(machine, change))
            turn.lines = [failure.notice(change, change.failed[name])]
            turn.paused = False
        return turn

    def _would_block(self, step: ChangeStep) -> bool:
        """Whether the step would wait for a card that is not free, or for an engine that is slow to answer."""
        machine = self.run.machine
        release = self.run.releases.get(step.release or "")
        if release and step.action == "start" and not machine.servers.inspect(release).occupies:
            return bool(cards.occupied(machine, release))
        if release and step.action == "prove":
            return not machine.engines.alive(direct_target(machine, release), BRIEF)["passed"]
        return False

    def waiting_for(self, name: str) -> str:
        starting = self.lanes[name]["cursor"].get("wait")
        if starting:
            return f"{name}, {progress.report(self.run.machine, self.run.releases[name], starting)}"
        return f"Waiting for {name}."
