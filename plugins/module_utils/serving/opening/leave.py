"""Leaving a host: our engines end, and the adopted servers that we stopped come back. The planner finds both ways."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.protocol import Caller
from ...model.release import AdoptedServer
from ..actions.execute import advance
from ..actions.lifecycle import give_back_boot_policy
from ..change.attempt import new_attempt
from ..change.lease import clear_change
from ..change.model import Change
from ..change.planning import plan_change
from ..change.snapshot import Snapshot
from ..generation.state import Member, load_state, releases_of


class Leaving:
    """What leaving would do. Nothing is committed, so after an interruption site.yml brings everything back."""

    def __init__(self, machine: Machine, caller: Caller) -> None:
        self.machine = machine
        self.caller = caller
        self.state = load_state(machine)
        snapshot = Snapshot(machine)
        adopted = snapshot.adopted
        self.ours = [each.id for each in snapshot.occupying if each.id not in adopted]
        self.running = [each for each in adopted.values() if snapshot.servers[each.id].occupies]
        names = list(adopted)
        for generation in (*self.state.generations, self.state.current):
            names += releases_of(generation)
        last_declared = {}  # a server that was declared in several ways counts once
        for name in names:
            if name in adopted:
                last_declared[adopted[name].unit or adopted[name].container] = adopted[name]
        self.displaced: list[AdoptedServer] = []
        for server in last_declared.values():
            exists = snapshot.servers[server.id].state != "missing"
            if exists and server.id not in releases_of(self.state.current):
                self.displaced.append(server)

    def stop_ours(self) -> list[str]:
        """Stop our engines, and return what went wrong. The caller holds the lock, and has stopped the guard."""
        return self._go_to(None)

    def give_back(self) -> list[str]:
        """Start the displaced servers, and return what went wrong. The router, which may have a port, has stopped."""
        for server in self.displaced:
            give_back_boot_policy(self.machine, server)
        failures = []
        for server in self.displaced:
            if server not in self.running:
                failures += self._go_to(server)
        return failures

    def _go_to(self, server: AdoptedServer | None) -> list[str]:
        """Go to a generation of this server alone, or of nothing. No other adopted server is touched."""
        machine = self.machine
        snapshot = Snapshot(self.machine)
        members = {}
        if server:
            members[server.service] = Member(release=server.id, aliases=[], gates={}, resolved={}, state="started")
        target = self.state.draft(members, self.caller.run, "rollback", {}, machine.clock.time())
        theirs = {name for name, each in snapshot.adopted.items() if each != server}
        planned = plan_change(snapshot, "restore", target, target).steps
        steps = [step for step in planned if step.release not in theirs and step.action != "commit"]
        record = new_attempt(machine, "restore", self.caller, target, None, snapshot.stored)
        change = Change(self.caller.run, "restore", target, steps, record)
        while change.done < len(steps):
            advance(machine, change)
        clear_change(machine)
        return list(change.failed.values())
