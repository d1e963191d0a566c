"""An engine that has died: its aliases say so at once, and the guard takes over when systemd gives up."""

from __future__ import annotations

from contextlib import suppress

from ...model.machine import Machine, Server
from ...model.plan import Step
from ...model.release import Release
from ...serving.change.lease import Busy, host_lock, load_change
from ...serving.change.retries import PendingRetry, load_retry, note_given_up
from ...serving.change.routing import current_routes, reroute
from .notify import notify

RELAPSE = 3600  # seconds within which a release that is given up again gets a longer pause


class Crashes:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.given_up: dict[str, tuple[int, float]] = {}  # release -> how often in a row, and when last

    def note(self, release: Release, server: Server) -> None:
        """Withdraw the routes of an engine that is dead, or loading again, and take over if systemd has given up."""
        if self._aliases(release) or self._is_news(release, server):
            with suppress(Busy), host_lock(self.machine, patience=0):
                now = self.machine.servers.inspect(release)
                if load_change(self.machine) is None and now[:2] == server[:2]:
                    self._note(release, server)

    def _aliases(self, release: Release) -> list[str]:
        return [alias for alias, owner in current_routes(self.machine).items() if owner == release.id]

    def _is_news(self, release: Release, server: Server) -> bool:
        return server.gave_up and release.id not in (load_retry(self.machine) or PendingRetry()).given_up

    def _note(self, release: Release, server: Server) -> None:
        machine, now = self.machine, self.machine.clock.monotonic()
        if aliases := self._aliases(release):
            reroute(machine, Step("withdraw", routes=dict.fromkeys(aliases)), {})
            machine.log(f"{', '.join(aliases)}: down until {release.id} has answered again.")
        if self._is_news(release, server):
            count, last = self.given_up.get(release.id, (0, now))
            count = count + 1 if now - last < RELAPSE else 1
            self.given_up[release.id] = count, now
            note_given_up(machine, release.id, count)
            text = f"{release.id} keeps crashing, and systemd has stopped restarting it. The host keeps trying."
            notify(machine, "gave_up", text)
        elif aliases and server.state == "failed" and not server.gave_up:
            notify(machine, "gave_up", f"{release.id} has ended, and its own unit does not restart it.")
