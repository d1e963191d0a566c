"""What a fleet promises. The witness knows the true order of events, and shares no logic with the code under test."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from .host import RANKS


class Broken(AssertionError):
    """Its first argument is the kind."""


def require(holds, kind, detail=""):
    if not holds:
        raise Broken(kind, detail)


class Step(NamedTuple):
    """What a host served, and the changes after which it did."""

    served: dict
    runs: tuple = ()


@dataclass
class Change:
    looked: int
    update_pins: bool
    fleet_pins: dict  # service -> the commits that hosts within reach had when it looked
    ended: int = 0
    services: dict = field(default_factory=dict)  # host -> those that it set out to alter there
    brought: list = field(default_factory=list)


def seen(served, only=None):
    """What callers can tell of a host."""
    return {name: each[:3] for name, each in served.items() if only in (None, name)}


def is_parked(served):
    return any(each.state != "started" for each in served.values())


class Witness:
    def __init__(self):
        self.now, self.changes, self.hosts = 0, {}, {}
        self.lines = {}  # host -> generation -> the steps that led to it
        self.line, self.last_commit, self.commit_before = {}, {}, {}  # by host
        self.asked_for = set()  # the commits that somebody has moved a host to, or back to, on purpose

    def _tick(self):
        self.now += 1
        return self.now

    def joined(self, host):
        """New, or rebuilt."""
        name = host.name
        self.hosts[name], self.line[name], self.last_commit[name] = host, [Step({})], 0
        self.lines[name] = {0: self.line[name]}
        for change in self.changes.values():
            change.services.pop(name, None)

    def looked(self, run, update_pins):
        pins = {}
        for host in self.hosts.values():
            for name, service in host.serves().items() if host.up else ():
                pins.setdefault(name, set()).add(service.commit)
        self.changes[run] = Change(self._tick(), update_pins, pins)

    def active(self, run):
        self.changes[run].ended = self._tick()

    def begun(self, host, run, services):
        self.changes[run].services[host.name] = services
        self.active(run)

    def committed(self, host, run):
        name, change, served = host.name, self.changes[run], host.serves()
        line = list(self.line[name])
        if served == line[-1].served:
            return
        require(self.last_commit[name] < change.looked, "a rollout overwrote another's commit", name)
        self._require_pins(host, change, line[-1].served)
        self.active(run)
        self.commit_before[name], self.last_commit[name] = self.last_commit[name], self.now
        change.brought.append(served)
        self.line[name] = self.lines[name][host.state.committed] = [*line, Step(served, (run,))]

    def _require_pins(self, host, change, before):
        for name, service in host.serves().items():
            if change.update_pins:
                self.asked_for.add((name, service.commit))
            elif name not in before:
                theirs = change.fleet_pins.get(name, {service.commit})
                require(service.commit in theirs, "a new host did not take the fleet's pin", host.name)
            elif service.commit != before[name].commit and not ("big" in before and host.name in RANKS):
                require((name, service.commit) in self.asked_for, "a pin moved by itself", host.name)

    def rolled_back(self, host, undoing):
        """A failed rollout that takes its own commit back leaves nothing for another to overwrite."""
        name, served, number = host.name, host.serves(), host.state.committed
        line = self.line[name]
        self.line[name] = self.lines[name].setdefault(number, None) or [None, Step(served, line[-1].runs)]
        self.lines[name][number] = self.line[name]
        now = self._tick()
        self.last_commit[name] = self.commit_before.get(name, now) if undoing else now
        self.asked_for.update((service, each.commit) for service, each in served.items())

    def way_back(self, line, service):
        """The changes that brought what a host serves, and what it served before. None where the manual is silent."""

        def part(step):
            return {name: each for name, each in step.served.items() if service in (None, name)}

        now, runs, has_parked = part(line[-1]), [], False
        for step in reversed(line):
            if step is None:
                return None
            then = part(step)
            if then == now:
                runs, has_parked = [*step.runs, *runs], False
            elif is_parked(now) or not is_parked(then):
                return None if has_parked and then.keys() != now.keys() else (runs, then)
            elif any(each.state == "started" and now.get(name) != each for name, each in then.items()):
                return None  # a part of the host was changed while another was parked
            elif then.keys() != now.keys():
                return None
            else:
                has_parked = True
        return runs, {}

    def may_be_newest(self, hosts, service):
        """The changes begun on these hosts that no other is wholly later than. A return from parking may not count."""
        begun, certain = [], []
        for run, change in self.changes.items():
            on = [host for host in hosts if any(service in (None, name) for name in change.services.get(host, ()))]
            if on:
                begun.append(run)
            if not all(self._concerns_parking(host, run) for host in on):
                certain.append(change.looked)
        return [run for run in begun if self.changes[run].ended > max(certain, default=0)]

    def _concerns_parking(self, host, run):
        for line in self.lines[host].values():
            if run in line[-1].runs and any(step is None or is_parked(step.served) for step in line[-2:]):
                return True
        return False

    def expect_rollback(self, hosts, wish):
        return Expectation(self, hosts, wish)


class Expectation:
    """What is known before a rollback, and the checks for after it."""

    def __init__(self, witness, hosts, wish):
        self.witness, self.hosts, self.wish = witness, hosts, wish
        self.before = {name: host.serves() for name, host in witness.hosts.items()}
        self.ways = {name: witness.way_back(witness.line[name], wish.service) for name in hosts}
        self.newest = witness.may_be_newest(hosts, wish.service)
        self.reached = [name for name in hosts if witness.hosts[name].up]

    def check(self, ending, finished):
        """Returns the hosts that moved."""
        after = {name: host.serves() for name, host in self.witness.hosts.items()}
        moved = [name for name in after if after[name] != self.before[name]]
        require(not (ending.refusal and moved), "a refused rollback changed a host", moved)
        require(_is_whole(after) or not _is_whole(self.before), "a rollback split a model", moved)
        if len(self.hosts) == 1:  # which the simulation of one host judges
            return moved
        if self.wish.to is None:
            self._require_meant(moved, after)
            self._require_no_idle_words(ending)
        for one, other in combinations(self.reached if finished else (), 2):
            was, now = ([seen(at[name], self.wish.service) for name in (one, other)] for at in (self.before, after))
            were_alike = was[0] and was[0] == was[1]
            require(not were_alike or now[0] == now[1], "a rollback parted hosts that served the same", (one, other))
        return moved

    def _require_meant(self, moved, after):
        service = self.wish.service
        known = [name for name in moved if self.ways[name]]
        for name in known:
            now = {key: each for key, each in after[name].items() if service in (None, key)}
            kind = "a rollback parked a host again" if is_parked(now) else "a host went elsewhere than back"
            require(now == self.ways[name][1], kind, name)
        meant = [self.wish.change] if self.wish.change else self.newest
        fits = any(all(self._has(name, run) for name in known) for run in meant)
        require(fits or not known, "a rollback undid another change than was meant", moved)

    def _has(self, name, run):
        brought = [seen(each, self.wish.service) for each in self.witness.changes[run].brought]
        return run in self.ways[name][0] or seen(self.before[name], self.wish.service) in brought

    def _require_no_idle_words(self, ending):
        """If there is no doubt which change is meant, and a host serves it, there is something to undo."""
        meant = [self.wish.change] if self.wish.change else self.newest
        if len(meant) == 1 and not ending.refusal:
            for name in self.reached:
                has_it = self.ways[name] and self.ways[name][0][:1] == meant
                require(name in ending.asked or not has_it, "a rollback left a host with the change", name)


def _is_whole(served):
    """Whether the ranks have one release."""
    return len({seen(served[name]).get("big") for name in RANKS}) == 1
