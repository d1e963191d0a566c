"""Bringing in several releases at once. Each goes through its own steps, and waits for no other."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...model.machine import Machine
from ...model.release import Release
from ..change.model import Change, ChangeStep, Cursor, Lane
from ..change.prove import direct_target
from ..release import cards
from ..reports import progress

BRIEF = 10  # seconds that one release's first completion may keep the others waiting
Do = Callable[[ChangeStep, Cursor], "tuple[list[str], bool]"]  # returns lines, and whether the step has paused


def bring_in(
    machine: Machine, change: Change, releases: Mapping[str, Release], do: Do, seconds: float
) -> tuple[list[str], bool]:
    """Take turns at the steps that the current one covers, for about `seconds`. Returns as `do` does."""
    clock, covered, lines = machine.clock, change.covered_by(change.done), []
    steps = {name: [step for step in covered if step.release == name] for name in change.steps[change.done].together}
    lanes = change.cursor.setdefault("lanes", {name: Lane(done=0, cursor={}) for name in steps})
    pause_at = clock.monotonic() + seconds

    def unfinished() -> list[str]:
        return [name for name in steps if lanes[name]["done"] < len(steps[name]) and name not in change.failed]

    def take_turn(name: str, forced: bool) -> bool:
        """Its steps, up to one that has to wait. Returns False if that one was put off."""
        lane = lanes[name]
        while name in unfinished():
            step = steps[name][lane["done"]]
            if not (forced or lane["cursor"]) and _would_block(machine, step, releases.get(name)):
                return False
            said, paused = do(step, lane["cursor"])
            lines.extend(said if paused else [step.title, *(f"  {line}" for line in said)])
            if paused:
                break
            lane["done"], lane["cursor"], forced = lane["done"] + 1, {}, False
        return True

    while names := unfinished():
        if clock.monotonic() >= pause_at:
            return [*lines, *(_waiting_for(machine, releases[name], lanes[name]) for name in names)], True
        at_work = [name for name in names if take_turn(name, forced=False)]
        if not at_work:
            take_turn(names[0], forced=True)
        if unfinished():
            clock.sleep(0.5)
    return lines, False


def _waiting_for(machine: Machine, release: Release, lane: Lane) -> str:
    starting = lane["cursor"].get("wait")
    return f"{release.id}, {progress.report(machine, release, starting)}" if starting else f"Waiting for {release.id}."


def _would_block(machine: Machine, step: ChangeStep, release: Release | None) -> bool:
    """A card that is not free, or an engine that is slow to answer, is put off while others have work to do."""
    if release and step.action == "start" and not machine.servers.inspect(release).occupies:
        return bool(cards.occupied(machine, release))
    if release and step.action == "prove":
        return not machine.engines.alive(direct_target(machine, release), BRIEF)["passed"]
    return False
