"""Restarting an engine that is alive but no longer generates, and leaving a busy one alone."""

from __future__ import annotations

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

from ..base.errors import HearthError
from ..gates import probe
from ..host import http, servers
from ..host.config import HostConfig
from ..host.peers import rendezvous
from ..host.releases import Release, is_follower, load_releases
from ..host.state import load_state, started
from ..steps.change import GUARD, Busy, acting, load_change, save_change
from ..steps.prove import direct_target
from ..steps.restore import open_recovery, run_to_end
from .notify import log, notify
from .tether import Tether

_TOKEN_COUNTER = re.compile(rb"^\w+:(?:generation|prompt|realtime)_tokens_total\S* (\S+)$", re.M)
_BATCH_LINE = re.compile(r"(Prefill|Decode) batch|throughput: [1-9]")


def work_done(release: Release) -> tuple[list[bytes], list[str]]:
    """Changes whenever the engine processes tokens, for anyone: its token counters, and its log of batches."""
    counters = _TOKEN_COUNTER.findall(http.get(release, "/metrics")[1])
    return counters, [line for line in servers.log(release, 200) if _BATCH_LINE.search(line)][-3:]


@dataclass
class _Watch:
    life: str
    since: float
    loaded: bool = False
    failures: int = 0
    work: object = None
    tether: Tether | None = None


class Watchdog:
    def __init__(self, config: HostConfig) -> None:
        self.config = config
        self.watches: dict[str, _Watch] = {}

    def watch(self) -> None:
        while True:
            time.sleep(self.config.watchdog_interval or 3600)
            if self.config.watchdog_interval:
                try:
                    self.round()
                except (HearthError, OSError) as error:
                    log(f"The watchdog could not look: {error}")

    def round(self) -> None:
        """One probe at a time: probes that pile up can themselves bring a scheduler down."""
        layout, change = self.config.layout, load_change(self.config.layout)
        if change and not change.pending:
            return
        releases = load_releases(layout)
        live = change.target if change else load_state(layout).current
        wanted = [releases[member["release"]] for member in started(live).values()]
        for name in self.watches.keys() - {release["id"] for release in wanted}:
            self.forget(name)
        for release in wanted:
            server = servers.inspect_one(release)
            why = self.judge(release, server)
            if why:
                self.act(release, server.life, why)

    def forget(self, name: str) -> None:
        watch = self.watches.pop(name, None)
        if watch and watch.tether:
            watch.tether.close()

    def judge(self, release: Release, server: servers.Server) -> str | None:
        """Why the release needs a restart, if it does. One that a person stopped is left stopped."""
        name, watch = release["id"], self.watches.get(release["id"])
        life = "failed" if server.state == "failed" else server.life
        if server.state not in ("running", "failed"):
            return None
        if watch is None or watch.life != life:
            self.forget(name)
            watch = self.watches[name] = _Watch(life, time.time())
            if server.state == "failed":
                notify(self.config, "gave_up", f"{name} keeps crashing, and systemd has stopped restarting it.")
            elif server.restarts:
                notify(self.config, "restarted", f"{name} died, and systemd started it again.")
        if server.state == "failed":
            return "crashed" if load_change(self.config.layout) else None
        if (cluster := release.get("cluster")) and is_follower(release):
            watch.tether = watch.tether or Tether(*rendezvous(cluster))
            return f"lost its rank 0, {cluster['hosts'][0]}" if watch.tether.snapped() else None
        # Until it has been ready once, it is loading, and has as long for that as any start.
        overdue = time.time() - (server.started or watch.since) > self.config.start_timeout
        watch.loaded = watch.loaded or overdue or http.is_ready(release)
        if not watch.loaded:
            return None
        work = work_done(release)
        worked_for_others = watch.work is not None and work != watch.work
        watch.failures = 0 if worked_for_others or self.answers_or_is_busy(release) else watch.failures + 1
        watch.work = work if worked_for_others else work_done(release)
        if watch.failures < self.config.watchdog_failures:
            return None
        return f"made no token for anyone during {watch.failures} probes"

    def answers_or_is_busy(self, release: Release) -> bool:
        """A half-dead engine can take the probe in and log it, so only work in the second half of the wait counts."""
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(probe.alive, direct_target(release), self.config.watchdog_timeout)
            if wait([asked], self.config.watchdog_timeout / 2).done:
                return bool(asked.result()["passed"])
            midway = work_done(release)
            return bool(asked.result()["passed"]) or work_done(release) != midway

    def act(self, release: Release, life: str, why: str) -> None:
        layout = self.config.layout
        with suppress(Busy), acting(layout, patience=0):
            change = load_change(layout)
            if change and change.pending:
                save_change(layout, change, -1)  # the guard takes it back
            if change or servers.inspect_one(release).life != life:
                return
            notify(self.config, "restarted", f"{release['id']} {why}, so it is being restarted.")
            recovery = open_recovery(self.config, GUARD, "restore", restart=[release["service"]])
            recovery.steps = [{**step, "hung": step["release"] == release["id"]} for step in recovery.steps]
            try:
                run_to_end(self.config, recovery, log)
            except HearthError as error:
                notify(self.config, "restore_failed", str(error))
