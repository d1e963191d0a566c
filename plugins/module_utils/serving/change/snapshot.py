"""What really runs on the host, read at one moment."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...model.machine import Machine
from ...model.plan import aliases_of
from ...model.release import AdoptedServer, Named, StoredRelease
from ..release import sleepers
from ..release.sleepers import Sleeper
from ..release.store import drifted_files, load_releases
from .routing import current_routes


class Snapshot:
    """The releases, their processes and the routes. `wanted` are releases that may not be stored yet."""

    def __init__(self, machine: Machine, wanted: Collection[Named] = ()) -> None:
        self.machine = machine
        self.stored = load_releases(machine)
        self.releases: dict[str, Named] = {each.id: each for each in wanted}
        self.releases.update(self.stored)
        for release in wanted:
            stored = self.stored.get(release.id)
            if isinstance(stored, StoredRelease):  # `needs` may have been corrected since it was stored
                self.releases[release.id] = replace(stored, memory=release.memory)
        self.routes = current_routes(machine)
        self.servers = machine.servers.inspect_all(self.releases.values())
        self.sleepers: dict[str, Sleeper] = {}
        for name, sleeper in sleepers.load(machine).items():
            if name in self.servers and self.servers[name].occupies:
                self.sleepers[name] = sleeper

    @property
    def occupying(self) -> list[Named]:
        return [self.releases[name] for name, server in self.servers.items() if server.occupies]

    @property
    def adopted(self) -> dict[str, AdoptedServer]:
        return {name: each for name, each in self.stored.items() if isinstance(each, AdoptedServer)}

    def state_of(self, name: str) -> str:
        return "standby" if name in self.sleepers else self.servers[name].state

    def runs_edited_files(self, release: Named) -> bool:
        """Whether its process was started after one of its files was edited."""
        server = self.servers[release.id]
        if not server.occupies:
            return False
        for path in drifted_files(self.machine, release):
            edited = self.machine.disk.modified(Path(path))
            # One that is dated in the future was made before the clock stepped back, perhaps before the start.
            if edited and not server.started <= edited <= self.machine.clock.time():
                return True
        return False

    def describe(self) -> str:
        """What runs and what it serves, in a sentence."""
        parts = []
        for release in self.occupying:
            aliases = ", ".join(aliases_of(self.routes, release.id))
            parts.append(f"{release.id} ({self.state_of(release.id)}, serving {aliases or 'nothing'})")
        text = f"Running now: {'; '.join(parts) or 'nothing'}."
        down = aliases_of(self.routes, None)
        if down:
            text += f" Down: {', '.join(down)}."
        return text
