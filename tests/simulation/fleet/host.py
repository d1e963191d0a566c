"""A host of a simulated fleet: the real state and the real decisions about it, with no engine and no disk."""

from __future__ import annotations

from typing import NamedTuple

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import Identity
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation import history, past
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import State, releases_of

RANKS = ["h1", "h2"]  # of the service `big`


class Service(NamedTuple):
    version: int
    state: str = "started"
    commit: int = 0  # of its model's branch
    card: int = 0


class Unreachable(Exception):
    pass


class Host:
    def __init__(self, name, witness):
        self.name, self.witness = name, witness
        self.state, self.releases, self.services = State(), {}, {}  # the last by release
        self.up, self.missing = True, set()  # releases whose files somebody has removed
        self.open = None  # the run and the target of a promotion
        self.last_rollback = ""

    def serves(self):
        members = self.state.current["services"]
        return {name: self.services[each["release"]]._replace(state=each["state"]) for name, each in members.items()}

    def lose(self):
        self.up, self.open = False, None

    def _reach(self):
        if not self.up:
            raise Unreachable

    def _open_run(self):
        return self.open[0] if self.open else ""

    def _member(self, name, service):
        """As on a real host, a release's id differs between hosts, and only rank 0 has the alias."""
        release = f"{name}-{service.version}-{service.commit}-{self.name}-{service.card}"
        rank = RANKS.index(self.name) if name == "big" else None
        cluster = None if rank is None else {"hosts": RANKS, "rank": rank, "address": "h1:1"}
        if release not in self.releases:
            commit = f"{name}@{service.commit}"
            self.services[release] = service
            self.releases[release] = Identity(
                id=release,
                unit="",
                memory=0,
                recipe=None,
                service=name,
                served_name=f"v{service.version}",
                gpus=[f"{self.name}-{name}-{service.card}"],
                cluster=cluster,
                args={"node-rank": rank} if cluster else {},
                env={},
                templates={},
                engine={"build": "one"},
                checkpoints={"model": {"spec": {"revision": commit}, "path": "", "identity": commit}},
            )
        aliases = [] if rank else [name]
        return {"release": release, "aliases": aliases, "gates": {}, "resolved": {}, "state": service.state}

    def _target(self, run, wanted, known, branch):
        pins = {f"checkpoint {name}": known.get(f"checkpoint {name}", f"{name}@{branch}") for name in wanted}
        members = {}
        for name, service in wanted.items():
            members[name] = self._member(
                name, service._replace(commit=int(pins[f"checkpoint {name}"].partition("@")[2]))
            )
        return self.state.draft(members, run, "promotion", pins, 0)

    def standing(self):
        self._reach()
        return past.standing(self.state, self._open_run())

    def survey(self, run, wanted, agreed, branch, update_pins):
        standing = self.standing()
        if update_pins:
            standing["pins"], standing["left_pins"] = {}, {}
        target = self._target(run, wanted, {**standing["pins"], **agreed}, branch)
        clusters = {"big": {"hosts": RANKS}} if "big" in wanted else {}
        return {
            "standing": standing,
            "pins": target["pins"],
            "clusters": clusters,
            "change": target != self.state.current,
        }

    def overview(self):
        shared = "big" in self.state.current["services"]
        return {"generation": self.state.committed, "clusters": {"big": {"hosts": RANKS}} if shared else {}}

    def promote(self, run, wanted, pins, progress):
        self._reach()
        if self.open or progress.known_rollback != self.last_rollback:
            raise HearthError("Another run has the host, or a rollback has ended this one.")
        target = self._target(run.id, wanted, pins, 0)
        history.require_unchanged(self.state, target, progress.seen)
        history.open_promotion(self.state, target, run.id, run.after)
        self.missing -= set(releases_of(target))
        self.open = run.id, target
        now = self.serves()
        then = {
            name: self.services[it["release"]]._replace(state=it["state"]) for name, it in target["services"].items()
        }
        self.witness.begun(self, run.id, {name for name in {*now, *then} if now.get(name) != then.get(name)})

    def require_open(self, run):
        self._reach()
        if self._open_run() != run:
            raise HearthError("The change has lost the host.")

    def commit(self, run):
        self.require_open(run)
        history.commit_promotion(self.state, self.open[1])
        self.open = None
        self.witness.committed(self, run)

    def restore(self, run):
        if self._open_run() == run:
            self.open = self.state.unfinished = None
            self.witness.active(run)

    def read_past(self, run, service, halt):
        self._reach()
        found = past.past(self.state, self.releases, self._open_run(), service)
        if halt:
            self.last_rollback, self.open = run, None
        return found

    def _decide(self, run, wish):
        self._reach()
        target = history.rollback_target(self.state, self.releases, wish, self._open_run() or None, run, 0).target
        if self.missing & (set(releases_of(target)) - set(releases_of(self.state.current))):
            raise HearthError(f"Generation {target['number']} cannot be started.")
        return target

    def check_rollback(self, run, wish):
        return past.destination(self.state, self._decide(run, wish), self.releases)

    def roll_back(self, run, wish):
        target = self._decide(run, wish)
        self.open = None
        if not wish.undoing:
            self.last_rollback = run
        if target != self.state.current:
            history.commit_rollback(self.state, target, wish.service)
            self.witness.rolled_back(self, wish.undoing)
