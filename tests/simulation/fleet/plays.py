"""site.yml and rollback.yml, as the decisions that they make. The real code makes each of them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Wish
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import order, pins, rollback, schedule, sparing
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.aim import Refusal
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress, Outcome, Run

from .host import Unreachable


@dataclass
class Rollout:
    """`steps` pauses wherever another controller, or a fault, can come in between."""

    hosts: dict  # all of the inventory
    run: Run
    wanted: dict  # host -> service -> Service
    branch: int
    update_pins: bool = False
    fails_on: str = ""
    takes_down: bool = False  # that host

    def steps(self):
        run = self.run
        self.fleet = {name: HostProgress() for name in run.hosts}
        self._look()
        changing = [name for name, each in self.fleet.items() if each.survey and each.survey["change"]]
        ready = {name for name, each in self.fleet.items() if each.survey}
        changing = [name for name in changing if schedule.peers(name, self.fleet[name]) <= ready]
        run.together = schedule.together(changing, self.fleet)
        run.promote = sparing.batches(run.together, 1, 2, {})
        yield
        for batch in run.promote:
            if not run.halted:
                yield from self._promote([group for group in run.together if group[0] in batch])
        for batch in schedule.rollback_batches(run, self.fleet):
            for group in schedule.together(batch, self.fleet):
                _go_back(self.hosts, run.id, dict.fromkeys(group, Wish(change=run.id, undoing=True)))

    def _survey(self, agreed):
        for name, progress in self.fleet.items():
            host = self.hosts[name]
            with suppress(Unreachable):
                arguments = self.wanted[name], agreed.get(name, {}), self.branch, self.update_pins
                progress.survey, progress.overview = host.survey(self.run.id, *arguments), host.overview()
                progress.seen, progress.known_rollback = host.state.committed, host.last_rollback
        return {name: each.survey for name, each in self.fleet.items() if each.survey}

    def glance(self):
        return [host.standing() for name, host in self.hosts.items() if name not in self.fleet and host.up]

    def _look(self):
        surveys, outside = self._survey({}), self.glance()
        groups = schedule.together(list(surveys), self.fleet)
        self.run.pins = pins.agree(surveys, groups, [] if self.update_pins else outside)
        self.run.after = order.ended_runs([*(each["standing"] for each in surveys.values()), *outside])
        self._survey(self.run.pins)

    def _promote(self, groups):
        for group in groups:
            self._all_or_none(group, self._open)
        yield
        for group in groups:
            self._all_or_none(group, self._prove)
            for name in group:
                self._all_or_none([name], self._commit)
                yield

    def _open(self, name):
        self.hosts[name].promote(self.run, self.wanted[name], self.run.pins[name], self.fleet[name])

    def _prove(self, name):
        if name == self.fails_on and self.takes_down:
            self.hosts[name].lose()
        self.hosts[name].require_open(self.run.id)
        if name == self.fails_on:
            raise HearthError("A gate failed.")

    def _commit(self, name):
        self.hosts[name].commit(self.run.id)
        self.fleet[name].outcome = Outcome.COMMITTED

    def _all_or_none(self, group, step):
        if any(self.fleet[name].outcome for name in group):
            return
        try:
            for name in group:
                step(name)
        except (HearthError, Unreachable) as error:
            lost = isinstance(error, Unreachable)
            if not lost or group[0] in self.run.promote[0]:
                self.run.halted = "The rollout stopped."
            for name in group:
                self.fleet[name].outcome = Outcome.LOST if lost else Outcome.FAILED
                self.hosts[name].restore(self.run.id)


@dataclass
class Ending:
    """Of a rollback."""

    asked: list = field(default_factory=list)  # the hosts that were told to go back, and so to prove what they serve
    refusal: HearthError | None = None
    offers: list = field(default_factory=list)


def roll_back(hosts, run, wish, batches=None):
    """The controller dies after so many batches, if a number is given."""
    fleet = {name: HostProgress() for name in run.hosts}
    for name, progress in fleet.items():
        with suppress(Unreachable):
            progress.past = hosts[name].read_past(run.id, wish.service, halt=len(fleet) > 1)
            progress.overview = hosts[name].overview()
    if not any(each.past for each in fleet.values()):
        return Ending(refusal=HearthError("No host can be reached."))
    try:
        aim = rollback.choose(wish, fleet)
        if rollback.needs_check(fleet):
            _check(hosts, run.id, fleet)
        going = rollback.clear(wish, fleet)
    except Refusal as refusal:
        return Ending(refusal=refusal, offers=refusal.offers)
    for group in schedule.together(going, fleet)[:batches]:
        _go_back(hosts, run.id, {name: fleet[name].wish for name in group})
    return Ending(going, offers=aim.offers)


def _check(hosts, run, fleet):
    for name, progress in fleet.items():
        if progress.wish:
            try:
                progress.destination = hosts[name].check_rollback(run, progress.wish)
            except HearthError as error:
                progress.obstacle = str(error)


def _go_back(hosts, run, wishes):
    """The hosts of one model."""
    with suppress(HearthError, Unreachable):
        for name, wish in wishes.items():
            hosts[name].check_rollback(run, wish)
        for name, wish in wishes.items():
            hosts[name].roll_back(run, wish)
