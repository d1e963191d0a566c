"""Leaving a host: our engines end, and the adopted servers that we stopped come back. The planner finds both ways."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.protocol import Caller
from ...model.release import AdoptedServer
from ..actions.execute import advance
from ..change.attempt import new_attempt
from ..change.lease import clear_change
from ..change.model import Change
from ..change.planning import Snapshot, plan_change
from ..generation.state import Member, load_state, releases_of
from ..release.store import observed


class Leaving:
    """What leaving would do. Nothing is committed, so after an interruption site.yml brings everything back."""

    def __init__(self, machine: Machine, caller: Caller) -> None:
        self.machine, self.caller, self.state, snapshot = machine, caller, load_state(machine), Snapshot(machine)
        adopted = {name: each for name, each in snapshot.stored.items() if isinstance(each, AdoptedServer)}
        history = [name for each in (*self.state.generations, self.state.current) for name in releases_of(each)]
        # A server that was declared in several ways counts once, as it was last declared.
        declared = [adopted[name] for name in (*adopted, *history) if name in adopted]
        known = {each.unit or each.container: each for each in declared}
        present = [each for each in known.values() if snapshot.servers[each.id].state != "missing"]
        self.running = [each for each in adopted.values() if snapshot.servers[each.id].occupies]
        self.displaced = [each for each in present if each.id not in releases_of(self.state.current)]
        self.ours = [each.id for each in snapshot.occupying if each.id not in adopted]

    def stop_ours(self) -> list[str]:
        """Returns what went wrong. The caller holds the lock, and has stopped the guard."""
        return self._go_to(None)

    def give_back(self) -> list[str]:
        """Likewise. The router must have stopped too, since it may have the port of one of them."""
        for server in self.displaced:
            if policy := observed(self.machine, server.id).get("boot_policy"):
                self.machine.servers.set_boot_policy(server, policy)
        return [cause for server in self.displaced if server not in self.running for cause in self._go_to(server)]

    def _go_to(self, server: AdoptedServer | None) -> list[str]:
        """To a generation of this server alone, or of nothing. No other adopted server is touched."""
        machine, snapshot, members = self.machine, Snapshot(self.machine), {}
        if server:
            members[server.service] = Member(release=server.id, aliases=[], gates={}, resolved={}, state="started")
        target = self.state.draft(members, self.caller.run, "rollback", {}, machine.clock.time())
        theirs = {name for name, each in snapshot.stored.items() if isinstance(each, AdoptedServer) and each != server}
        planned = plan_change(snapshot, "restore", target, target).steps
        steps = [step for step in planned if step.release not in theirs and step.action != "commit"]
        record = new_attempt(machine, "restore", self.caller, target, None, snapshot.stored)
        change = Change(self.caller.run, "restore", target, steps, record)
        while change.done < len(steps):
            advance(machine, change)
        clear_change(machine)
        return list(change.failed.values())
