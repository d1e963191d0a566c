"""Restarting an engine that hangs, leaving a busy one alone, and keeping each alias's route true to its engine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from ...base.errors import HearthError
from ...model.machine import Machine, Server, Tether
from ...model.release import Release, is_follower
from ...serving.change import activity, interruption, loading
from ...serving.change.lease import Busy, host_lock, load_change, save_change
from ...serving.change.liveness import Liveness, probe
from ...serving.change.model import GUARD, Starting
from ...serving.change.retries import load_retry
from ...serving.change.routing import current_routes
from ...serving.generation.state import load_state, started
from ...serving.opening.restore import open_restore
from ...serving.release import sleepers
from ...serving.release.store import load_releases
from ...serving.reports.overview import live_generation
from . import recovery
from .crashes import Crashes
from .missing_cards import MissingCards
from .notify import notify

SOON = 2  # seconds between two looks at an engine that is on its way back
WITHOUT_PROBES = 30  # and between two rounds that only look for a start limit


@dataclass
class _Watch:
    starting: Starting
    loaded: bool  # it has been ready, or has had as long for that as any start
    reloading: bool  # it took the place of a process that had been ready
    answered: bool = False
    rerouted: bool = False
    failures: int = 0
    work: activity.Work | None = None
    tether: Tether | None = None


class Watchdog:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.config = machine, machine.config
        self.watches: dict[str, _Watch] = {}
        self.crashes, self.missing_cards = Crashes(machine), MissingCards(machine)
        self.returning: set[str] = set()

    def watch(self) -> None:
        clock, interval = self.machine.clock, self.config.watchdog_interval or WITHOUT_PROBES
        while True:
            due = clock.monotonic() + interval
            while self.returning and clock.monotonic() + SOON < due:
                clock.sleep(SOON)
                self.tick(self.returning)
            clock.sleep(max(0, due - clock.monotonic()))
            self.tick()

    def tick(self, only: set[str] | None = None) -> None:
        """Judge each live release once. One probe at a time: probes that pile up can bring a scheduler down."""
        self.returning = set()
        try:
            change = load_change(self.machine)
            if change and not change.pending:
                return
            if only is None:
                self.missing_cards.look()
                interruption.forget_when_over(self.machine)
            releases, live = load_releases(self.machine), live_generation(load_state(self.machine), change)
            wanted = {
                each["release"]: each["aliases"] for each in started(live).values() if each["release"] in releases
            }
            for name in self.watches.keys() - wanted.keys():
                self.forget(name)
            for name in wanted if only is None else sorted(only & wanted.keys()):
                self.look(releases[name], wanted[name], change is not None)
        except (HearthError, OSError) as error:
            self.machine.log(f"The watchdog could not look: {error}")

    def look(self, release: Release, aliases: list[str], pending: bool) -> None:
        server, probing = self.machine.servers.inspect(release), bool(self.config.watchdog_interval)
        if pending and server.state == "failed":
            self.act(release, server.invocation, "keeps crashing")
        elif probing and (why := self.judge(release, server)):
            self.act(release, server.invocation, why)
        elif not pending and (probing or server.gave_up) and release.id not in sleepers.load(self.machine):
            self.mind_routes(release, server, aliases)

    def mind_routes(self, release: Release, server: Server, aliases: list[str]) -> None:
        watch = self.watches.get(release.id) if server.state == "running" else None
        if server.state in ("restarting", "failed") or (watch and watch.reloading and not watch.loaded):
            self.crashes.note(release, server)
        routes = current_routes(self.machine)
        if all(routes.get(alias) == release.id for alias in aliases):
            if watch:
                watch.rerouted = False
        elif watch and watch.answered:
            # Once only: after a failure, the guard tries again in its own time.
            watch.rerouted = watch.rerouted or self.restore(release, server.invocation, "answers again", restart=False)
        elif server.state == "restarting" or (watch and not watch.loaded):
            self.returning.add(release.id)

    def forget(self, name: str) -> None:
        watch = self.watches.pop(name, None)
        if watch and watch.tether:
            watch.tether.close()

    def judge(self, release: Release, server: Server) -> str | None:
        """Why the release needs a restart, if it does. One that a person stopped is left stopped."""
        machine, name, watch = self.machine, release.id, self.watches.get(release.id)
        if server.state != "running" or name in sleepers.load(machine):
            return None
        if watch is None or watch.starting["invocation"] != server.invocation:
            self.forget(name)
            last, retry = loading.last_loaded(machine, name), load_retry(machine)
            starting = loading.begin(machine, server.invocation, machine.clock.monotonic())
            watch = self.watches[name] = _Watch(starting, loaded=last == server.invocation, reloading=last is not None)
            if server.restarts and not (retry and name in retry.failed):
                notify(machine, "restarted", f"{name} died, and systemd started it again.")
        if release.cluster and is_follower(release):
            watch.tether = watch.tether or machine.tether(release.cluster["address"])
            return f"lost its rank 0, {release.cluster['hosts'][0]}" if watch.tether.snapped() else None
        if not watch.loaded and not self.has_loaded(release, server, watch):
            if not loading.has_stalled(machine, release, watch.starting):
                return None
            if watch.reloading or not self.answers_or_is_busy(release):  # we may never have seen it load
                return loading.stall_notice(machine)
        watch.loaded = True
        work = activity.work_done(machine, release)
        worked_for_others = watch.work is not None and work != watch.work
        watch.answered = worked_for_others or self.answers_or_is_busy(release)
        watch.failures = 0 if watch.answered else watch.failures + 1
        watch.work = work if worked_for_others else activity.work_done(machine, release)
        if watch.failures < self.config.watchdog_failures:
            return None
        return f"gave no sound answer to {watch.failures} probes in a row, and made no token for anyone else"

    def has_loaded(self, release: Release, server: Server, watch: _Watch) -> bool:
        """Or has had as long for that as any start."""
        machine = self.machine
        if machine.engines.is_ready(release):
            loading.note_loaded(machine, release, server.invocation)
            return True
        watched = machine.clock.monotonic() - watch.starting["began"]
        return max(server.age, watched) > self.config.start_timeout

    def answers_or_is_busy(self, release: Release) -> bool:
        if release.id in sleepers.load(self.machine):  # a change began since this round did, and a probe would kill it
            return True
        found = probe(self.machine, release, self.config.watchdog_timeout)
        return found in (Liveness.ANSWERS, Liveness.BUSY)

    def act(self, release: Release, invocation: str, why: str) -> None:
        machine = self.machine
        with suppress(Busy), host_lock(machine, patience=0):
            change = load_change(machine)
            if change and change.pending:
                save_change(machine, change, -1)  # it has expired, so the guard's next tick restores
                if machine.servers.inspect(release).gave_up:
                    notify(machine, "gave_up", f"{release.id} {why}, so the change that awaits approval is taken back.")
        self.restore(release, invocation, why, restart=True)

    def restore(self, release: Release, invocation: str, why: str, restart: bool) -> bool:
        """Restore the committed generation, with or without a new process for the release.

        Returns whether it was tried.
        """
        machine = self.machine
        with suppress(Busy), host_lock(machine, patience=0):
            server, stay_stopped = machine.servers.inspect(release), recovery.stopped_by_hand(machine)
            if load_change(machine) or stay_stopped is None or server[:2] != ("running", invocation):
                return False
            if restart:
                notify(machine, "restarted", f"{release.id} {why}, so it is being restarted.")
            change = open_restore(
                machine, GUARD, restart=[release.service] if restart else [], stay_stopped=stay_stopped
            )
            change.steps = [replace(step, hung=restart and step.release == release.id) for step in change.steps]
            recovery.carry_out(machine, change, f"{release.id} {why}.", routine=True)
            return True
        return False
