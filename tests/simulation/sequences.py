"""What operators do to a host and what befalls it, in any order and on top of each other."""

from __future__ import annotations

import sys
from collections import Counter
from typing import ClassVar

from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import pending_change
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from hypothesis.strategies import sampled_from as one_of

from .ending import converge, settle
from .inventory import EDITS
from .machine import CARDS, GB
from .servers import load_seconds
from .sleeping import FLAWS
from .story import DAMAGE, with_a_past
from .witness import PROOF, ROLLBACKS

PASTS = 100
NOTICE = 75  # seconds for the guard to see a card: the watchdog's round, and the clock's oversleeping
HARMLESS = ("slow", "status")  # after a counted fault with one of these words, the sequence can go on
PARTS = [("seconds", n) for n in (1, 5, 12, 25, 40, 65)] * 2 + [("effects", n) for n in range(1, 30)]
which = one_of(range(6))
reach = one_of([None] * 80 + PARTS)
pause = one_of([0, 0, 5, 30, 70, 200])
wait = one_of([None, None, 0, 5, 40, 100])
edits = one_of([(edit, name) for edit in EDITS for name in "aabc"])
traits = one_of([""] * 8 + ["slow", "slow", "wrong", "crashes", "hangs", "fails_routed"])


class Broken(AssertionError):
    pass


def event(disturbs=True, alarming=False, **strategies):
    """A rule. What `disturbs` excuses the commands in progress from what is expected of an undisturbed one.

    What is `alarming` is often answered with a rollback.
    """

    def decorate(method):
        def step(self, answer=None, **arguments):
            if not self.over:
                self.machine.log(f"== {method.__name__} {arguments}")
                self.tally["events"] += 1
                for command in self.story.running() if disturbs else ():
                    command.disturbed = True
                method(self, **arguments)
                self.judge()
            if answer:
                self.roll_back(how=answer, reach=None)

        step.__name__ = method.__name__
        return rule(**strategies, **({"answer": one_of([None, None, *ROLLBACKS])} if alarming else {}))(step)

    return decorate


def pick(things, which):
    things = list(things)
    return [things[which % len(things)]] if things else []


class Host(RuleBasedStateMachine):
    survey = False  # whether every kind of fault is counted, and fails no sequence
    tally: ClassVar = Counter()  # over all sequences
    found: ClassVar = {}  # kind -> its shortest story
    over = True

    @initialize(past=one_of(range(PASTS)))
    def set_up(self, past):
        story = self.story = with_a_past(past)
        self.machine, self.clock, self.witness = story.machine, story.clock, story.witness
        self.servers, self.over, self.began = story.machine.servers, False, story.clock.now
        self.machine.commands.clear()
        self.machine.log(f"== past {past}: {list(story.services.values())}")
        self.judge()

    def judge(self):
        broken, self.witness.broken = self.witness.broken, []
        for kind, detail in broken:
            story = "\n".join([*(f"{when:8.1f} {line}" for when, line in self.machine.journal), detail])
            if not self.survey:
                self.over = True
                raise Broken(f"{kind}\n{story}")
            self.tally[kind] += 1
            self.found[kind] = min(story, self.found.get(kind, story), key=len)
            if not any(word in kind for word in HARMLESS):
                self.over = True
                return

    def teardown(self):
        if not hasattr(self, "story"):
            return
        try:
            if sys.exc_info()[0] is None:  # or Hypothesis has given this one up, or it has failed
                for ending in (settle, converge):
                    if not self.over:
                        self.machine.log(f"== {ending.__name__}")
                        ending(self.story)
                        self.judge()
                self.tally.update(self.machine.commands, sequences=1, seconds=self.clock.now - self.began)
        finally:
            self.story.end()

    # What operators do.

    @event(edit=edits, trait=traits, download=one_of([0, 0, 1, 30]), reach=reach)
    def promote(self, edit, trait, download, reach):
        self.story.edit(*edit, trait)
        self.story.site(reach, download, reinstall=edit[0] == "revert")

    @event(
        alarming=True, edit=edits, trait=traits, reach=one_of(PARTS), how=one_of([None, "ctrl-c", "kill"]), pause=pause
    )
    def promote_partly(self, edit, trait, reach, how, pause):
        self.story.edit(*edit, trait)
        command = self.story.site(reach, download=20 * (reach == ("seconds", 5)))
        if how:
            self.story.interrupt(command, how)
            self.clock.run(pause)

    @event(alarming=True, name=one_of("abc"), trait=traits, download=one_of([5, 30]), reach=reach)
    def promote_with_a_rehearsal(self, name, trait, download, reach):
        self.story.edit("move", name, trait)
        self.story.rehearse(name)
        self.story.site(reach, download)

    @event(
        alarming=True,
        name=one_of("aab"),
        trait=traits,
        cards=one_of(["free", "free", "its own"]),
        downtime=one_of([True, True, False]),
        reach=one_of([None] * 20 + PARTS + [("effects", n) for n in range(30, 90, 2)]),
        how=one_of([None, "ctrl-c", "kill"]),
        pause=pause,
    )
    def compare(self, name, trait, cards, downtime, reach, how, pause):
        if service := self.story.services.get(name):
            live = service._replace(trait="")
            variants = {"live": live, "other": live._replace(version=99, trait=trait)}
            command = self.story.compare(variants, reach, own_cards=cards == "its own", allow_downtime=downtime)
            if how and not command.process.dead:
                self.story.interrupt(command, how)
                self.clock.run(pause)

    @event(edit=edits, pause=one_of([None, None, 0, 700]), reach=reach)
    def promote_for_approval(self, edit, pause, reach):
        self.story.edit(*edit)
        self.story.site(approval="later")
        if pause is not None:
            self._approve(pause, reach)

    @event(reach=reach)
    def approve(self, reach):
        self._approve(0, reach)

    def _approve(self, pause, reach):
        if pending := pending_change(self.machine):
            self.clock.run(pause)
            command = self.story.let_run(self.story.begin("approve", pending.run), reach)
            self.witness.require(not (command.succeeded and pause > pending.approval_expiry), "approved too late")

    @event(how=one_of(ROLLBACKS), reach=reach)
    def roll_back(self, how, reach):
        self.story.roll_back(how, reach=reach)

    @event(how=one_of(ROLLBACKS), which=which, reach=reach)
    def roll_back_to(self, how, which, reach):
        self.story.roll_back(how, pick(sorted(self.story.memory.lines, reverse=True), which)[0], reach=reach)

    @event(services=one_of(["a", "b", "c", "aa", "ab", "ba", "ca"]), reach=reach)
    def roll_back_services(self, services, reach):
        for service in services:
            self.story.roll_back(service=service, reach=reach)

    @event(reach=reach)
    def restore_on_the_host(self, reach):
        self.story.let_run(self.story.begin("host_restore"), reach)

    @event(keep=one_of([2, 2, 2, 1]), reach=reach)
    def prune(self, keep, reach):
        keeps = [keep, *(each.arguments[0] for each in self.story.running() if each.name == "prune")]
        command, check = self.story.begin("prune", keep), self.witness.expect_prune(min(keeps))
        command.on_end = lambda: command.disturbed or check()
        self.story.let_run(command, reach)

    @event(disturbs=False, pause=pause)
    def look(self, pause):
        self.clock.run(pause)
        self.witness.require_true_status(self.story.let_run(self.story.begin("status")))

    @event(how=one_of(["ctrl-c", "kill"]), pause=pause)
    def interrupt(self, how, pause):
        for command in [each for each in self.story.running() if each.name != "rehearsal"][-1:]:
            self.story.interrupt(command, how)
        self.clock.run(pause)

    @event(which=which)
    def stop_by_hand(self, which):
        witness = self.witness
        for engine in pick(self.servers.engines(), which) if not self.story.running() and witness.is_calm() else ():
            self.servers.stop(engine.release, 120)
            self.clock.run(600)
            witness.require(not self.servers.pids(engine.release), "an engine that a person stopped was started")
            witness.stopped_by_hand.add(engine.release.id)

    # What befalls the host.

    @event(pause=one_of([None, None, 0, 5, 20]))
    def reboot(self, pause):
        witness, committed = self.witness, self.story.memory.committed
        unlucky = witness.is_unlucky()
        self.story.reboot()
        names = witness.down(committed)
        if pause is None and names and witness.is_sound() and not unlucky:
            fair = max(load_seconds(witness.releases[name]) for name in names) + PROOF
            witness.require(self.clock.run(fair, lambda: not witness.down(committed)), "slow boot", f"Over {fair} s.")
        self.clock.run(pause or 0)

    @event(alarming=True, which=which, then=one_of([(), ("crashes",), ("crashes",) * 6, ("hangs",)]), pause=pause)
    def crash(self, which, then, pause):
        for engine in pick(self.servers.engines(), which):
            unit = self.servers.unit(engine.release)
            unit.mishaps = list(then)
            self.servers.crash(unit)
        self.clock.run(pause)

    @event(alarming=True, which=which, stream=one_of([250, 5, 0]), hangs=one_of([True, False]), pause=one_of([0, 30]))
    def load(self, which, stream, hangs, pause):
        """A caller begins a stream of so many seconds, or the engine stops generating, or both."""
        router = self.machine.router
        for engine in pick(self.servers.engines(), which):
            engine.hung |= hangs
            if stream and engine.ready and engine in map(router.engine_of, router.routes):
                engine.streams.append(self.clock.now + stream)
                self.clock.after(stream, lambda: None)
        self.clock.touch()
        self.clock.run(pause)

    @event(alarming=True, flaw=one_of(FLAWS), trait=one_of([None, None, "", "wrong"]), reach=reach)
    def spoil_standby(self, flaw, trait, reach):
        """The next sleep or wake goes wrong. With a trait, a promotion follows."""
        for engine in self.servers.engines():
            engine.flaw = flaw * engine.saves
        if trait is not None:
            self.story.edit("release", "a", trait)
            self.story.site(reach)

    @event(alarming=True, card=one_of(CARDS))
    def lose_card(self, card):
        self.machine.lost_cards.add(card)
        self.machine.late_cards.discard(card)
        for engine in self.servers.engines():
            if card in engine.release.gpus:
                self.servers.crash(self.servers.unit(engine.release))

    @event(cards=one_of([CARDS[:1], CARDS[1:2], CARDS[2:], CARDS]), late=one_of([10, 50, 200, 400, 2000]), pause=wait)
    def boot_with_late_cards(self, cards, late, pause):
        """With no pause, nothing else happens until all that waited for the cards should be back."""
        witness, committed = self.witness, self.story.memory.committed
        unlucky = witness.is_unlucky()
        self.story.reboot()
        names = witness.down(committed) if witness.is_sound() and not unlucky else []
        self.machine.delay_cards(cards, late)
        if pause is None and names:
            fair = late + NOTICE + 2 * (max(load_seconds(witness.releases[name]) for name in names) + PROOF)
            back = self.clock.run(fair, lambda: not self.machine.late_cards and not witness.down(committed))
            witness.require(back, "slow boot: late cards", f"Over {fair} s.")
        self.clock.run(pause or 0)

    @event(disturbs=False, alarming=True, seconds=one_of([7200, -7200, 10**8, -(10**8), 90, -90]), pause=pause)
    def step_the_clock(self, seconds, pause):
        """It excuses nothing, not even in a command that is under way."""
        self.clock.error += seconds
        self.clock.run(pause)

    @event(alarming=True)
    def fill_disk(self):
        self.machine.disk.free = 0

    @event(alarming=True, what=one_of(["port", "card", "memory", "checkpoint"]), which=one_of([0, 0, 1, 2]))
    def take(self, what, which):
        """Another program or a person takes something that a stopped release needs."""
        machine, running = self.machine, {engine.release.id: engine.release for engine in self.servers.engines()}
        stopped = [each for name, each in reversed(self.witness.releases.items()) if name not in running]
        for release in pick(stopped, which):
            if what == "port" and self.servers.port_is_free(release.port):
                machine.taken_ports.add(release.port)
            elif what == "card":
                machine.taken_cards |= set(release.gpus).difference(*(each.gpus for each in running.values()))
            elif what == "memory":
                machine.taken_memory += max(0, machine.memory().available - 5 * GB)
            elif what == "checkpoint" and not hasattr(release, "adopted"):
                machine.checkpoints.present.discard(release.checkpoints["model"]["path"])

    @event(alarming=True, which=which, how=one_of(DAMAGE))
    def damage(self, which, how):
        for folder in pick(self.machine.disk.folders(self.machine.layout.releases), which):
            self.story.damage(folder.name, how)

    @event(pause=pause)
    def repair(self, pause):
        self.machine.repair()
        self.clock.run(pause)
