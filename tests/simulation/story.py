"""One simulated host, with its guard, its inventory and the witness. Its methods are what operators do."""

from __future__ import annotations

import pickle
import random
from functools import cache

from ansible_collections.hearth.sglang.plugins.module_utils.model.release import AdoptedServer
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.history import REMEMBERED

from . import comparing
from .commands import Command, Guard
from .inventory import BULKY, EDITS, NAMES, Service, edited, inventory, legacy_spec
from .machine import CARDS, FakeMachine
from .memory import shape
from .servers import LOAD
from .witness import Witness

HOUR = 3600
LARGE, LONG = 49, 99  # two pasts: megabytes of history on a full disk, and more generations than a host remembers
DAMAGE = ("release.json", "observed.json", "folder", "both records", "state.json", "last-gates.json", "attempt.json")


class Story:
    def __init__(self):
        self.machine = FakeMachine()
        self.clock, self.witness, self.guard = self.machine.clock, Witness(self.machine), Guard(self.machine)
        self.memory, self.adopt = self.witness.memory, False
        self.services, self.earlier = {}, []  # the inventory, and its earlier editions

    def running(self):
        return [process.command for process in self.clock.processes if hasattr(process, "command")]

    def begin(self, name, *arguments):
        return Command(self.machine, name, *arguments)

    def let_run(self, command, reach=None):
        """To its end, or for ("seconds", n), or up to its ("effects", n)th effect."""
        unit, amount = reach or ("seconds", 2 * HOUR)
        command.process.halt_at = amount if unit == "effects" else None
        self.clock.run(amount if unit == "seconds" else 2 * HOUR, lambda: command.process.dead or self.clock.halted)
        self.witness.require(command.process.dead or reach, "a command never ended", command.name)
        return command

    def edit(self, edit, name, trait=""):
        before = {key: each if each.trait == "slow" else each._replace(trait="") for key, each in self.services.items()}
        reverts = edit == "revert" and self.earlier
        self.services = self.earlier[-1] if reverts else edited(before, edit, name, len(self.earlier) + 1, trait)
        self.earlier.append(before)

    def site(self, reach=None, download=0, **options):
        def check():
            if command.succeeded and command.reply and not command.reply["pending"]:
                self.memory.promotion = "none" if self.memory.number != number and not command.disturbed else "ended"
            if command.proposal and not command.disturbed:
                self.witness.require_no_needless_outage(command, shape(command.proposal.target))

        number, crowded = self.memory.number, bool(self.running())
        command = self.begin("site", inventory(self.services.values(), self.adopt, **options), download)
        command.on_end, command.disturbed = check, crowded
        return self.let_run(command, reach)

    def rehearse(self, service):
        if not any(each.name == "rehearsal" and each.arguments[1] == service for each in self.running()):
            self.begin("rehearsal", inventory(self.services.values(), self.adopt), service)

    def compare(self, variants, reach=None, **options):
        """`variants` maps names to Services, and the first is the baseline."""
        crowded, command = bool(self.running()), self.begin("compare", comparing.request(variants, **options))
        command.on_end, command.disturbed = comparing.expect(self.witness, command, variants), crowded
        return self.let_run(command, reach)

    def roll_back(self, how="rollback", to=None, service=None, reach=None):
        command = self.begin(how, to, service)
        command.on_end = self.witness.expect_rollback(command)
        return self.let_run(command, reach)

    def restart(self, service, reach=None):
        return self.let_run(self.begin("restart", service), reach)

    def interrupt(self, command, how):
        """Ctrl-C lets the request that the host is working on end. A kill does not."""
        command.interrupted = command.disturbed = True
        if how == "kill":
            self.clock.kill(command.process)

    def damage(self, release, how):
        """Only a release that loses its record and the copy is excused for anything."""
        disk, layout, witness = self.machine.disk, self.machine.layout, self.witness
        copy, free = layout.copies / release / "release.copy", disk.free
        if how == "state.json" and disk.read(layout.state / how) != disk.read(layout.copies / "state.copy"):
            return  # a host that has lost both knows nothing
        if how in ("both records", "release.json", "folder") and (how == "both records" or not disk.read(copy)):
            if release not in witness.releases or self.machine.servers.inspect(witness.releases[release]).occupies:
                return  # nobody could stop it
            disk.remove(copy.parent)
            witness.damaged.add(release)
        if how == "folder":
            disk.remove(layout.releases / release)
        elif how in DAMAGE[-3:]:
            disk.write(layout.state / how, b"")
        else:
            disk.write(layout.releases / release / ("release.json" if how == "both records" else how), b"")
        disk.free, witness.scratched = free, True

    def reboot(self):
        self.machine.boot()
        self.guard.restart()
        self.witness.rebooted()

    def end(self):
        for process in list(self.clock.processes):
            self.clock.kill(process)


@cache
def _past(number):
    chance, story = random.Random(number), Story()
    story.guard.restart()
    story.services = {name: Service(name, (n,), (name,)) for n, name in enumerate(NAMES[: chance.choice([1, 2, 2, 3])])}
    if number == LARGE:
        story.services["a"] = story.services["a"]._replace(gates=BULKY)
    story.adopt = chance.random() < 0.25
    if not story.adopt and chance.random() < 0.5 and number % 7 not in (1, 4):
        story.services["a"] = story.services["a"]._replace(cards=(0, 3))
    if standby := ["", "weights", "", "weights", "pool", "", ""][number % 7]:
        story.services = {name: each._replace(standby=standby, memory=12) for name, each in story.services.items()}
    if story.adopt:
        server, servers = AdoptedServer.of(legacy_spec(), CARDS[3:]), story.machine.servers
        servers.foreign.add(server.unit)
        servers.set_boot_policy(server, "enabled")
        servers.start(server, 1)
        story.clock.run(LOAD + 1)
    story.site()
    for _change in range(4 if number == LARGE else number % 5):
        story.edit("release" if number == LARGE else chance.choice(EDITS), chance.choice([*story.services, "a", "b"]))
        story.site()
    if standby and number % 3:
        story.edit("release", "a")
        story.site()
    for _change in range(REMEMBERED + 5 if number == LONG else 0):
        story.edit("gates", "a")
        story.site()
    story.machine.disk.free = 0 if number == LARGE else None
    story.end()
    story.clock.timers.clear()
    story.guard.threads, story.clock.main = [], None
    return pickle.dumps(story)


def with_a_past(number):
    """A host that a few good promotions have set up. Each past is simulated once, and then copied."""
    story = pickle.loads(_past(number))
    story.clock.main = story.clock.current()
    story.guard.restart()
    story.clock.run(story.machine.config.watchdog_interval + 5)
    return story
