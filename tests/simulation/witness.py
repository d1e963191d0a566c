"""The promises, judged from what really happens on the simulated host."""

from __future__ import annotations

import traceback

from ansible_collections.hearth.sglang.plugins.module_utils.base.files import from_record
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import StoredRelease
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import Busy
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state

from .machine import MEMORY
from .memory import Memory
from .servers import load_seconds
from .witness_standby import StandbyWitness

ROLLBACKS = ("rollback", "host_rollback")
TAKE_OVER = 8  # seconds for a rollback to begin: the promised 5, and the clock's oversleeping
LEAVE = 45  # seconds for a rollback to be rid of one engine. Less than the timeouts for draining and stopping.
PROOF = 12  # seconds around a load


class Witness(StandbyWitness):
    def __init__(self, machine):
        self.machine, self.clock, self.memory = machine, machine.clock, Memory()
        self.releases = {}  # all that were ever stored or adopted
        self.damaged, self.stopped_by_hand = set(), set()
        self.scratched = False  # whether any record was ever damaged
        self.comparing = False  # whether the last change that a run opened was a comparison
        self.broken = []  # (kind, detail)
        machine.witness, machine.disk.on_change = self, self._written

    def require(self, condition, kind, detail=""):
        """A kind names the promise and the circumstance, and never one sequence."""
        if not condition:
            self.broken.append((kind, str(detail)))

    def crashed(self, who, error):
        where = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        self.require(False, f"traceback: {'status' if who == 'status' else 'a change'}, {self.circumstance()}", where)

    def circumstance(self, otherwise=None):
        if self.damaged or self.scratched:
            return "a damaged record"
        return "a full disk" if self.machine.disk.free is not None else otherwise or "nothing else is wrong"

    def _command(self):
        return getattr(self.clock.current(), "command", None)

    def _written(self, name, record):
        command = self._command()
        if name.endswith("/change.json") and record is None and command:
            command.closed = self.clock.now  # service is back. Only gates may follow.
        if name.endswith("/change.json") and record and command and record["kind"] == "rollback":
            if not command.opened:  # the run that it outranks may have started an engine since it began
                command.opened, command.engines = self.clock.now, len(self.machine.servers.engines())
            self.memory.promotion = "ended" if self.memory.promotion == "open" else self.memory.promotion
        elif name.endswith("/release.json") and record:
            self.damaged.discard(record["id"])
            if not record.get("adopted"):
                self.releases[record["id"]] = from_record(StoredRelease, record)
        elif name.endswith("/change.json") and record is None and self.memory.promotion == "open":
            self._promotion_is("ended")
        elif name.endswith("/state.json") and record and record["committed"] != self.memory.number:
            self._committed(load_state(self.machine).current, command)
        elif name.endswith("/state.json") and command and command.name == "site" and self.memory.promotion == "none":
            self._promotion_is("ended")  # if it gets no further than this, the operator cannot know that it began

    def _committed(self, generation, command):
        for process in self.clock.processes:
            if getattr(process, "command", command) is not command:
                process.command.disturbed = True
        if command and command.name in ROLLBACKS:
            to, service = command.arguments
            self.memory.rolled_back(generation, service, to is not None)
            return
        self.require(not (command and command.name == "compare"), "a comparison committed")
        self.require(command, "the guard changed the committed generation")
        self.require(not (command and command.outranked), "a run from before a rollback promoted after it")
        self.memory.promoted(generation)
        self.memory.promotion = "ended"

    def promoting(self, command):
        self.comparing = command.name == "compare"
        self._promotion_is("open")

    def rebooted(self):
        """A comparison ends with the boot. An interrupted promotion is remembered beyond it."""
        self.stopped_by_hand.clear()
        if self.comparing and self.memory.promotion == "open":
            self._promotion_is("ended")

    def _promotion_is(self, state):
        """A rollback that is on its way to the host was meant for what was so before."""
        self.memory.promotion = state
        for command in (process.command for process in self.clock.processes if hasattr(process, "command")):
            command.disturbed |= command.name in ROLLBACKS and not command.opened and self.clock.now - command.began < 1

    def starting(self, release):
        self.releases[release.id] = release
        routed = any(route and route["release"] == release.id for route in self.machine.router.routes.values())
        self.require(not routed, "unproven: a release was started under its old route", release.id)

    def stopping(self, engine):
        for alias in self.machine.router.routes:
            if engine and engine.works and self.machine.router.engine_of(alias) is engine:
                self._taken_down(alias)

    def switching(self, routes):
        before = self.machine.router.routes
        had_route = {route["release"] for route in before.values() if route}
        for name in {route["release"] for route in routes.values() if route} - had_route:
            release = self.releases[name]
            proven = self.machine.servers.unit(release).answered
            self.require(not name.endswith("-trial"), "a comparison routed a variant", name)
            self.require(proven, "unproven: routed before it answered", name)
            self.require(name in self.machine.gated or hasattr(release, "adopted"), "unproven: never gated", name)
        for alias in before:
            if not routes.get(alias) and self.answerer(alias):
                self._taken_down(alias)

    def _taken_down(self, alias):
        if command := self._command():
            command.took_down.add(alias)

    def answerer(self, alias):
        engine = self.machine.router.engine_of(alias)
        return engine.release.id if engine and engine.works else None

    def obstacle(self, name, generation):
        """What anyone could have seen to keep a release of this generation from starting."""
        release, machine = self.releases.get(name), self.machine
        if name in self.damaged:
            return "a damaged record"
        if release is None:
            return None
        if not self._is_stored(name):
            return "missing files"
        together = [self.releases.get(each) for each, _aliases, state in generation.values() if state == "started"]
        if release.memory and machine.taken_memory + sum(each.memory for each in together if each) > MEMORY:
            return "too little memory"
        return machine.obstacle(release)

    def down(self, generation):
        """Its releases that should answer their aliases, could, and do not."""
        return [
            name
            for name, aliases, state in generation.values()
            if state == "started"
            and any(self.answerer(alias) != name for alias in aliases)
            and name not in self.stopped_by_hand
            and not self.obstacle(name, generation)
        ]

    def gives_way(self, name):
        """Whether its card is taken by a release that answers for one that cannot start. One of the two is down."""
        committed, cards = self.memory.committed, set(self.releases[name].gpus)
        stuck = [
            alias for each, aliases, _ in committed.values() if self.obstacle(each, committed) for alias in aliases
        ]
        return any(cards & set(self.releases[each].gpus) for each in filter(None, map(self.answerer, stuck)))

    def leftovers(self):
        """Routes and engines beyond the committed generation. One that failed a gate may stay, unrouted."""
        members = self.memory.committed.values()
        wanted = {alias: name if state == "started" else None for name, aliases, state in members for alias in aliases}
        routes = {alias: route and route["release"] for alias, route in self.machine.router.routes.items()}
        found = [alias for alias, name in routes.items() if alias not in wanted or name not in (None, wanted[alias])]
        found += [f"callers of {alias} are held" for alias in self.machine.router.held]
        for engine in self.machine.servers.engines():
            release = engine.release
            ours = self._is_stored(release.id)
            spare = release.id not in routes.values() and release.id in self.machine.failed_a_gate
            spare &= not release.id.endswith("-trial")
            spare |= self.is_on_standby(engine)
            found += [release.id] if ours and not spare and release.id not in wanted.values() else []
        return found

    def _is_stored(self, name):
        layout, files = self.machine.layout, self.machine.disk.files
        return f"{layout.releases}/{name}/release.json" in files or f"{layout.copies}/{name}/release.copy" in files

    def _has(self, name):
        return f"{self.machine.layout.run}/{name}" in self.machine.disk.files

    def is_unlucky(self):
        """Whether a start is due to go wrong. Ask before a boot, at which systemd starts an adopted unit at once."""
        return any(unit.mishaps for unit in self.machine.servers.units.values())

    def is_sound(self):
        """Nothing stands in the way of the committed generation."""
        committed = self.memory.committed
        obstacles = any(self.obstacle(name, committed) for name, _aliases, _state in committed.values())
        return not (self.is_unlucky() or obstacles or self.damaged)

    def is_settled(self):
        return not (self._has("change.json") or self.down(self.memory.committed) or self.leftovers())

    def is_calm(self):
        return self.is_sound() and self.is_settled() and not self._has("trouble.json")

    def require_true_status(self, command):
        self.require(not command.error, f"status failed: {self.circumstance()}", command.error)
        status = command.reply["status"] if command.reply else {"change": True}
        for alias, name in () if status["change"] or status["drift"] else status["aliases"].items():
            engine = self.machine.router.engine_of(alias)
            long_down = name and (engine is None or (not engine.ready and self.clock.now - engine.started > 180))
            self.require(not long_down, "status hides that an alias is down", alias)

    def require_no_needless_outage(self, command, target, flawed=()):
        """A sleeper needs no files, and nobody can see that a `flawed` one will not wake."""
        for name, aliases, state in target.values():
            obstacle = state == "started" and command.took_down & set(aliases) and self.obstacle(name, target)
            if name in flawed and obstacle == "missing files":
                continue
            if obstacle and any(self.answerer(alias) != name for alias in aliases):
                who = "a rollback" if command.name in ROLLBACKS else "a promotion"
                self.require(False, f"needless outage: {who}, {obstacle}", name)

    def expect_rollback(self, command):
        """Notes what the operator knows now, and returns the check for when the command has ended."""
        memory, machine, (to, service) = self.memory, self.machine, command.arguments
        meant, before, promotion = memory.meant(to, service), memory.committed, memory.promotion
        others = [each.command for each in self.clock.processes if getattr(each, "command", command) is not command]
        for other in others:  # it outranks them
            other.disturbed = True
        engines = machine.servers.engines()
        unlucky = self.is_unlucky()
        unlucky |= any((not each.ready and each.hung) or each.flaw for each in engines)
        unlucky |= any(machine.servers.unit(each.release).doomed for each in engines)
        flawed = {each.release.id for each in engines if each.flaw}
        stuck = {each.release.id for each in engines if each.hung}
        unready = {each.release.id for each in engines if not each.works}
        if any(each.name in (*ROLLBACKS, "host_restore", "prune") for each in others):
            meant = None
        if meant and service and not self._can_run_together(meant):
            meant = None
        if meant and any(self.obstacle(name, meant) for name, _aliases, _state in meant.values()):
            meant = None
        when = "after a promotion" if promotion == "open" else "one service" if service else "the whole host"
        check_wakes = self.expect_wakes(command)

        def check():
            for other in others:
                other.outranked |= command.succeeded and other.began < command.began - 1
            if command.disturbed:
                return
            reached, seconds = memory.committed, (command.closed or self.clock.now) - command.began
            self.require_no_needless_outage(command, reached, flawed)
            check_wakes(reached)
            if meant is None:
                return
            if command.error and not command.opened:
                busy = others or promotion == "open"
                why = "another change" if busy and isinstance(command.error, Busy) else None
                why = why or self.circumstance("after a promotion" if promotion == "open" else None)
                self.require(False, f"rollback refused: {why}", command.error)
            elif reached != meant:
                self.require(False, f"rollback went astray: {when}", f"from {before} to {reached}, not {meant}")
            elif not unlucky:
                wanted = [name for name, _aliases, state in meant.values() if state == "started"]
                why = self.circumstance("a hung engine" if stuck & set(wanted) else None)
                rightly_failed = stuck & set(wanted) and "NOT PROVEN" in str(command.error)
                if not (command.succeeded or rightly_failed) or set(self.down(meant)) - unready:
                    self.require(False, f"rollback did not restore service: {why}", command.error)
                    return
                late = command.opened - command.began
                self.require(late <= TAKE_OVER, "rollback slow: to begin", f"{late:.0f} s")
                fair = sum(load_seconds(self.releases[name]) + PROOF for name in wanted) + LEAVE * command.engines + 5
                why = "a hung engine" if stuck else "long requests"
                self.require(seconds - late <= fair, f"rollback slow: {why}", f"{seconds:.0f} s, not {fair} s")

        return check

    def _can_run_together(self, generation):
        cards = [card for name, _, _ in generation.values() for card in getattr(self.releases.get(name), "gpus", ())]
        aliases = [alias for _name, aliases, _state in generation.values() for alias in aliases]
        return len(set(cards)) == len(cards) and len(set(aliases)) == len(aliases)

    def expect_prune(self, keep):
        """The committed generation stays startable, and so does the way back if it is to be kept."""
        kept = [self.memory.committed]
        if keep > 1 and not self.memory.gone_back:
            kept.append(self.memory.previous() or {})
        sound = [(name, each) for each in kept for name, _, _ in each.values() if not self.obstacle(name, each)]
        return lambda: self.require(
            all(self.obstacle(name, each) != "missing files" for name, each in sound), "prune took the way back"
        )

    def why_down(self, name):
        unit = self.machine.servers.unit(self.releases[name])
        if unit.engine and unit.engine.hung:
            return "it hangs" if unit.engine.ready else "it hangs while starting"
        return {"failed": "it reached the start limit", "running": "it has no route"}.get(unit.state, "it is stopped")
