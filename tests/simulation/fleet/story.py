"""A fleet, its inventory, and what can happen to them. Each event draws its own details from a seed."""

from __future__ import annotations

import random
from collections import Counter

from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Wish
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import releases_of
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import Run

from . import plays
from .host import RANKS, Host, Service
from .witness import Witness, is_parked, require

MOST_HOSTS = 5
WEIGHTS = {"change": 7, "catch_up": 2, "resume": 2, "roll_back": 7, "regret": 1, "lose": 2, "come_back": 2, "join": 1}
WEIGHTS.update(rebuild=0.5, park=1, maintain=1.5, move_branch=1, update_pins=1, move_card=0.5, remove_files=1)


class Story:
    def __init__(self, seed):
        chance = self.chance = random.Random(seed)
        self.witness, self.hosts, self.journal, self.tally = Witness(), {}, [], Counter()
        self.paused, self.parked, self.cards = [], set(), Counter()
        self.minute, self.branch, self.edits = 5000, 0, 0
        self.clocks = [0, chance.choice([0, -3000, 3000])]  # how wrong each controller's is
        self.versions = {"chat": 0}
        self.versions.update({name: 0 for name in ("embed", "big") if chance.random() < 0.4})
        self.with_embed = chance.choice([["h2", "h3"], ["h1", "h2", "h3", "h4", "h5"]])
        for number in range(1, chance.choice([3, 3, 4, 5]) + 1):
            self._add(f"h{number}")
        self._site()
        for _earlier in range(chance.choice([0, 1, 1, 2])):
            self._edit()
            self._site()

    def happen(self, seed):
        self.chance = random.Random(seed)
        getattr(self, self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))[0])()

    def _say(self, text):
        serving = []
        for name, host in self.hosts.items():
            words = [
                f"{key} v{it.version}@{it.commit}{' parked' * (it.state != 'started')}"
                for key, it in host.serves().items()
            ]
            serving.append(f"{name}{' (down)' * (not host.up)} {host.state.committed}: {', '.join(words)}")
        self.journal.append(f"{text}\n      {' | '.join(serving)}")

    def _add(self, name):
        self.hosts[name] = Host(name, self.witness)
        self.witness.joined(self.hosts[name])

    def _any_host(self):
        return self.chance.choice(list(self.hosts))

    def _limit(self, likelihood):
        if self.chance.random() >= likelihood:
            return None
        chosen = self.chance.sample(list(self.hosts), self.chance.choice([1, 1, 2, 2, 3]))
        return [name for name in self.hosts if name in chosen]

    def _run(self, limit):
        self.minute += 1
        stamp = self.minute + self.chance.choice(self.clocks)
        return Run(id=f"20270101T{stamp:06}Z-{self.minute}", hosts=limit or list(self.hosts))

    def _wanted(self, host):
        wanted = {}
        for name, version in self.versions.items():
            if host in {"big": RANKS, "embed": self.with_embed}.get(name, [host]):
                state = "stopped" if host in self.parked and name != "big" else "started"
                wanted[name] = Service(version, state, card=self.cards[host, name])
        return wanted

    def _edit(self):
        self.edits += 1
        for name in self.chance.sample(list(self.versions), self.chance.choice([1, 1, 1, len(self.versions)])):
            self.versions[name] = self.edits if self.chance.random() < 0.9 else self.chance.randrange(self.edits)

    def _site(self, limit=None, pause=None, undo=False, **options):
        run = self._run(limit)
        run.undo_on_failure = undo
        wanted = {name: self._wanted(name) for name in run.hosts}
        self.witness.looked(run.id, options.get("update_pins", False))
        self.tally["site"] += 1
        self.journal.append(f"site {run.id} {self.versions} --limit {limit} {options} undo={undo} pause={pause}")
        self._advance(plays.Rollout(self.hosts, run, wanted, self.branch, **options).steps(), pause)

    def _advance(self, steps, pause):
        for done, _step in enumerate(steps):
            if done == pause:
                self.paused.append(steps)
                break
        self._say("  paused" if steps in self.paused else "  ended")

    def change(self):
        """A rollout, which may fail on a host, or pause. One that is never resumed has lost its controller."""
        chance = self.chance
        self._edit()
        pause = chance.randrange(6) if chance.random() < 0.3 else None
        fails_on = chance.choice(["h1", self._any_host()]) if chance.random() < 0.2 else ""
        fault = {"fails_on": fails_on, "takes_down": chance.random() < 0.5}
        self._site(self._limit(0.35), pause, undo=chance.random() < 0.3, **fault)

    def catch_up(self):
        self._site(self._limit(0.3))

    def resume(self):
        if self.paused:
            self.journal.append("a paused rollout goes on")
            self._advance(self.paused.pop(0), None)

    def lose(self):
        busy = [name for name, host in self.hosts.items() if host.open]
        self.hosts[self.chance.choice(busy or list(self.hosts))].lose()
        self._say("a host is lost")

    def come_back(self):
        for host in self.hosts.values():
            host.up = True
        self._say("all hosts are back")

    def join(self):
        if len(self.hosts) < MOST_HOSTS:
            self._set_up(f"h{len(self.hosts) + 1}")

    def rebuild(self):
        self.paused.clear()
        for host in self.hosts.values():
            host.open = None
        self._set_up(self._any_host())

    def _set_up(self, name):
        self._add(name)
        self._say(f"{name} is bare")
        self._site(self.chance.choice([None, [name], [name]]))

    def park(self):
        """Or bring back."""
        name = self.chance.choice(sorted(self.parked) or list(self.hosts))
        self.parked ^= {name}
        self._site(RANKS if name in RANKS and "big" in self.versions else [name])

    def maintain(self):
        self.park()
        self.park()

    def move_branch(self):
        self.branch += 1

    def update_pins(self):
        self.branch += 1
        self._site(self._limit(0.3), update_pins=True)

    def move_card(self):
        name = self._any_host()
        self.cards[name, "chat"] += 1
        self._site([name])

    def remove_files(self):
        host = self.hosts[self._any_host()]
        host.missing = host.releases.keys() - set(releases_of(host.state.current))
        self._say(f"somebody makes room on {host.name}")

    def roll_back(self):
        chance, wish = self.chance, Wish()
        generation = chance.choice(self.hosts[self._any_host()].state.generations[-3:])
        how = chance.random()
        if how < 0.15:
            wish.to = generation["number"]
        elif how < 0.25:
            wish.to = generation["run"] or None
        elif how < 0.4:
            wish.change = generation["run"] or None
        if chance.random() < 0.25:
            wish.service = chance.choice(list(self.versions))
        limit = self._limit(0.2)
        if chance.random() < 0.1:
            self._roll_back(wish, limit, batches=1)
        ending, moved = self._roll_back(wish, limit)
        if moved and chance.random() < 0.3:
            again, moved_again = self._roll_back(wish, limit)
            require(not moved_again, "a second rollback went further", moved_again)
            if wish == Wish():
                require(set(moved) <= set(again.asked), "a second rollback did not repeat the proof", moved)
        elif ending.offers and chance.random() < 0.7:
            self._take(chance.choice(ending.offers), limit, ending)

    def _take(self, offer, limit, ending):
        """An offer that follows from the hosts' own checks has to work. Any other is a rollback like the rest."""
        numbers = [host.state.committed for host in self.hosts.values()]
        taken, _moved = self._roll_back(offer.wish, offer.hosts if offer.limited else limit)
        moved = numbers != [host.state.committed for host in self.hosts.values()]  # perhaps to the same releases
        if offer.checked:
            require(moved and not taken.refusal, "the printed command did not work", ending.refusal)

    def regret(self):
        """The plainest case, which may never be refused: all serve the same, all change, and all are to go back."""
        self.come_back()
        self.paused.clear()
        self.parked.clear()
        for host in self.hosts.values():
            host.open, host.missing = None, set()
        self._site(update_pins=True)
        before = {name: host.serves() for name, host in self.hosts.items()}
        self.edits += 1
        self.versions["chat"] = self.edits
        self._site()
        if self.chance.random() < 0.5:
            self.maintain()
        self._roll_back(Wish(), None)
        after = {name: host.serves() for name, host in self.hosts.items()}
        parked = any(map(is_parked, after.values()))
        require(after == before, "a rollback parked a host again" if parked else "a plain rollback did not work")

    def _roll_back(self, wish, limit, batches=None):
        run = self._run(limit)
        expectation = self.witness.expect_rollback(run.hosts, wish)
        ending = plays.roll_back(self.hosts, run, wish, batches)
        self._say(f"rollback {wish} --limit {limit} batches={batches}: {ending.refusal or ending.asked}")
        moved = expectation.check(ending, finished=batches is None)
        outcome = "moved hosts" if moved else "stayed"
        self.tally["rollbacks that " + ("were refused" if ending.refusal else outcome)] += 1
        return ending, moved
