"""Putting one release on standby, and waking it. Either may be interrupted anywhere."""

from __future__ import annotations

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import StoredRelease
from ..change.checks import direct_target
from ..release import sleepers
from ..release.sleepers import Rest, Sleeper
from ..release.store import note_observed

LEEWAY, LEEWAY_SHARE = 2 * 2**30, 0.05  # beyond what was expected to stay: this, or such a share of what it had
WAKE_SECONDS, WAKE_RATE = 30, 1e9  # a wake gets this long, and its weights at so many bytes a second


def rest(machine: Machine, release: StoredRelease, how: Rest) -> list[str]:
    """Put a release that has no route on standby. If this fails, the caller stops it."""
    server, began = machine.servers.inspect(release), machine.clock.monotonic()
    if server.state != "running":
        raise HearthError(f"It is {server.state}.")
    until = began + machine.config.standby_seconds
    pids = machine.servers.pids(release)
    sleeper = Sleeper("falling", how, server.invocation, pids, until)
    if sleeper.asleep:
        _fall_asleep(machine, release, sleeper)
    sleeper.phase = "resting"
    sleepers.save(machine, release.id, sleeper)
    if not sleeper.asleep:
        return []
    seconds = machine.clock.monotonic() - began
    if how["copy"] and seconds > 0:
        note_observed(machine, release.id, Observed(sleep_rate=how["copy"] / seconds))
    return [f"Asleep after {seconds:.1f} s, with {human_bytes(max(sleeper.left.values()))} left on its fullest card."]


def _fall_asleep(machine: Machine, release: StoredRelease, sleeper: Sleeper) -> None:
    if machine.memory().available < sleeper.rest["copy"]:
        raise HearthError(f"The host no longer has {human_bytes(sleeper.rest['copy'])} of memory for its weights.")
    if machine.servers.requests_in_flight(release.port):
        raise HearthError("It is still busy.")
    sleepers.save(machine, release.id, sleeper)  # from now on the watchdog leaves it alone
    if not machine.engines.becomes_idle(release):
        raise HearthError("It is still busy, or does not answer.")
    sleeper.awake = sleepers.memory_in_use(machine, release.gpus)
    sleepers.save(machine, release.id, sleeper)
    machine.engines.sleep(release, sleeper.rest["tags"], _patience(machine, sleeper) * 2)
    left = sleepers.memory_in_use(machine, release.gpus)
    for uuid, size in left.items():
        awake = sleeper.awake[uuid]
        if size >= awake or size > sleeper.rest["stays"] + max(LEEWAY, LEEWAY_SHARE * awake):
            before = human_bytes(awake)
            raise HearthError(f"It says that it sleeps, but {human_bytes(size)} of {before} is still in use on {uuid}.")
    if not sleeper.is_intact(machine.servers.inspect(release)):
        raise HearthError("It crashed.")
    sleeper.left = left


def wake(machine: Machine, release: StoredRelease) -> list[str]:
    """Wake a release, and get a real completion from it. If this fails, the caller starts it cold."""
    sleeper = sleepers.load(machine).get(release.id)
    began = machine.clock.monotonic()
    if sleeper is None or not sleeper.is_intact(machine.servers.inspect(release)):
        raise HearthError("It ended while it was on standby.")
    if _needs_waking(machine, release, sleeper):
        sleeper.phase = "waking"
        sleepers.save(machine, release.id, sleeper)
        machine.engines.wake(release, sleeper.rest["tags"], _patience(machine, sleeper))
    result = machine.engines.alive(direct_target(machine, release), _patience(machine, sleeper))
    if not result["passed"]:
        raise HearthError(result["msg"])
    if not sleeper.is_intact(machine.servers.inspect(release)):
        raise HearthError("It crashed.")
    sleepers.forget(machine, release.id)
    return [f"It answered after {machine.clock.monotonic() - began:.1f} s."]


def _needs_waking(machine: Machine, release: StoredRelease, sleeper: Sleeper) -> bool:
    """Whether it must be asked to wake.

    After an interruption, the cards tell whether the last request arrived. The engine takes its requests in turn.
    """
    if not sleeper.awake:  # it stayed loaded, or was never asked to sleep
        return False
    if sleeper.phase == "resting":
        sleepers.until_free(machine, release.gpus)
        return True
    used = sleepers.memory_in_use(machine, release.gpus)
    if sleeper.phase == "falling":
        if not sleepers.exceeds(sleeper.awake, used):
            raise HearthError("It was interrupted while falling asleep, and may or may not have heard the request.")
        return True
    if not sleeper.left or not sleepers.exceeds(used, sleeper.left):
        raise HearthError("An earlier wake was interrupted, and a second could kill it.")
    return False


def _patience(machine: Machine, sleeper: Sleeper) -> float:
    return min(machine.config.stall_timeout, WAKE_SECONDS + sleeper.rest["copy"] / WAKE_RATE)
