"""What it would take for this host to serve what the inventory wants, and what stands in the way. Reads only."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.checkpoint import CheckpointContents
from ...model.findings import error
from ...model.fit import Needed
from ...model.gpus import Card, GpuFacts
from ...model.machine import Machine
from ...model.plan import Claim, releases_with
from ...model.protocol import Inventory
from ...model.release import Named, StoredRelease, claim_of, has_no_callers
from ...model.specs import Finding, ServiceSpec
from ...provision.cuda import api as cuda
from ..change import damage, references
from ..change.model import Change
from ..change.planning import Plan, plan_change
from ..change.snapshot import Snapshot
from ..change.start_checks import ports_taken, why_unstartable
from ..change.weights import other_weights
from ..generation.ledger import Ledger, is_measured
from ..generation.members import newly_adopted, wanted_members
from ..generation.state import Generation, load_state, releases_of, started
from ..release.binding import Binding, Candidate
from ..release.render import revised
from ..release.spelling import UNSEEN
from ..release.standby import Choice, choose
from ..release.store import drifted_files, observed
from ..reports.outage import endings, interruptions
from ..reports.standby import planned_standby
from .consent import Consent


def _versioned(candidate: Candidate) -> ServiceSpec:
    """Its service with SGLang's version, which an image or a branch tells once it is built."""
    if candidate.build and "version" not in candidate.engine:
        return {**candidate.service, "engine": {"version": candidate.build["version"]}}
    return candidate.service


class Proposal:
    """An inventory, set against a host. `state` has this run's adoption committed already, but nothing is saved."""

    def __init__(
        self, machine: Machine, run: str, inventory: Inventory, facts: GpuFacts, pending: Change | None
    ) -> None:
        self.machine = machine
        self.inventory = inventory
        self.facts = facts
        self.options = inventory["settings"]["promote"]
        self.state = load_state(machine)
        newest = pending.target if pending else self.state.current
        self.binding = Binding(machine, inventory, facts, newest["pins"], self.state.gpu_pins, releases_of(newest))
        wanted: list[Named] = [each.identity for each in self.binding.candidates]
        wanted += [server for _spec, server in self.binding.adopted]
        self.snapshot = Snapshot(machine, wanted)
        self.adopted_routes: dict[str, str] = {}
        self.adopts = self._adopt(run)
        members = wanted_members(self.binding, self.state.current["services"], newest["services"])
        self.target = self.state.draft(members, run, "promotion", self.binding.pins, machine.clock.time())
        self.standby = self._choose_standby()

    def _adopt(self, run: str) -> bool:
        """Commit to `state` a generation with the newly adopted servers. Returns whether there are any."""
        state = self.state
        adopting = newly_adopted(state, self.binding)
        if not adopting:
            return False
        for member in adopting.values():
            self.adopted_routes.update(dict.fromkeys(member["aliases"], member["release"]))
        self.snapshot.routes.update(self.adopted_routes)
        services = {**state.current["services"], **adopting}
        now = self.machine.clock.time()
        state.commit(state.draft(services, f"{run}-adoption", "adoption", state.current["pins"], now))
        return True

    @cached_property
    def plan(self) -> Plan:
        """The steps. Laying down units seldom needs them, so they are found when first asked for."""
        restart = [*self.inventory["restart"], *self._on_other_weights()]
        restart += [each.service["name"] for each in self.running_edits()]
        return plan_change(
            self.snapshot,
            "promotion",
            self.target,
            self._proven(),
            approval=self.options["approval"] != "none" and self.target["number"] != self.state.committed,
            restart=restart,
            standby={name: choice.rest for name, choice in self.standby.items() if choice.rest},
        )

    def _proven(self) -> Generation:
        """The generation whose proofs stand. To accept a fall with no other change, its speed is measured again."""
        current, releases = self.state.current, self.snapshot.releases
        again = references.to_prove_again(
            self.machine, current, self.target, releases, self.options.get("accept_shift")
        )
        reason = self.options.get("accept_slower")
        if reason and self.target["number"] == current["number"]:
            entries = Ledger(self.machine, self.state, releases).page(current).services
            for name, member in current["services"].items():
                if is_measured(member) and entries[name].accepted != reason:
                    again.append(name)
        standing = {name: member for name, member in current["services"].items() if name not in again}
        return {**current, "services": standing}

    def running_edits(self) -> list[Candidate]:
        """The candidates whose engine was started while its build was edited, and so still runs the edit."""
        found = []
        for candidate in self.binding.candidates:
            server = self.snapshot.servers[candidate.identity.id]
            if server.occupies and self.binding.integrity(candidate).affects(server.started):
                found.append(candidate)
        return found

    def _on_other_weights(self) -> Iterator[str]:
        """The services whose folder has been put back since their engine loaded it."""
        for candidate in self.binding.candidates:
            name = candidate.identity.id
            if other_weights(self.machine, name, self.snapshot.servers[name].invocation):
                yield candidate.identity.service

    def _choose_standby(self) -> dict[str, Choice]:
        """How each serving release that is replaced in a service with `standby` is to wait."""
        before, wanted = started(self.state.current), started(self.target)
        choices = {}
        for new in self.binding.candidates:
            name = new.service["name"]
            if not new.service["standby"] or name not in before or name not in wanted:
                continue
            old = self.snapshot.stored.get(before[name]["release"])
            if not old or old.id == new.identity.id or old.id not in self.snapshot.routes.values():
                continue
            taken = list(self.binding.idle_gpus)
            claims = [Claim(frozenset(taken)), claim_of(new.identity)]
            for service, member in wanted.items():
                if service != name:
                    other = self.snapshot.releases[member["release"]]
                    taken += other.gpus
                    claims.append(claim_of(other))
            estimate = partial(self.estimate_beside, new)
            has_room = claim_of(old).fits_beside(claims)
            choices[old.id] = choose(self.machine, old, new, self.cards_of(old), taken, estimate, has_room)
        return choices

    def cards_of(self, release: Named) -> list[Card]:
        return [gpu for gpu in self.facts["gpus"] if gpu["uuid"] in release.gpus]

    def standby_notices(self) -> list[str]:
        resting = releases_with(self.plan.steps, "sleep", "keep")
        woken = releases_with(self.plan.steps, "wake")
        notices = []
        for name, choice in self.standby.items():
            successor_wakes = choice.rest is not None and choice.rest["successor"] in woken
            notices.append(planned_standby(self.machine, name, choice, name in resting, successor_wakes))
        return notices

    def is_new(self, candidate: Candidate) -> bool:
        """Whether it has never run here. Laying it down does not spare it any check."""
        name = candidate.identity.id
        if name not in self.snapshot.stored:
            return True
        return not self.state.has_held(name) and not observed(self.machine, name)

    @property
    def drift(self) -> list[str]:
        """The files of wanted releases that were edited or removed."""
        paths = []
        for name in releases_of(self.target):
            paths += drifted_files(self.machine, self.snapshot.releases[name])
        return paths

    @property
    def changes(self) -> bool:
        """Whether a promotion has anything to do."""
        if self.target != self.state.current or self.adopts:
            return True
        if self.inventory["update_gpu_pins"] and self.binding.gpu_pins != self.state.gpu_pins:
            return True
        return bool(not self.plan.idle or self.drift or self.mends or self.revisions)

    @property
    def mends(self) -> list[str]:
        """The damage that this run puts right, a clause each."""
        found = damage.mendable(self.machine)
        staying = set(releases_of(self.state.current)).intersection(releases_of(self.target))
        for name in sorted(staying):
            if name not in self.snapshot.stored and name not in self.adopted_routes.values():
                found.append(f"the record of {name} is lost")
        return found

    @property
    def revisions(self) -> list[StoredRelease]:
        """The stored releases whose stop timeout or `needs` has changed, as they are to be. None restarts for it."""
        found = []
        for old in self.snapshot.stored.values():
            if isinstance(old, StoredRelease) and not has_no_callers(old):
                new = revised(self.machine.config, old, self.snapshot.releases[old.id])
                if new != old:
                    found.append(new)
        return found

    def outage_notices(self) -> dict[str, str]:
        """For each alias that would be down, how long that is likely to last."""
        current = self.state.current
        return {**interruptions(self.snapshot, self.plan, current), **endings(self.snapshot, current, self.target)}

    def estimate(self, candidate: Candidate) -> Needed:
        """Whether it fits its cards beside any sleeper, and the bytes that are still to be downloaded."""
        stays = 0
        if self.standby:
            for step in self.plan.steps:
                if step.rest and step.rest["successor"] == candidate.identity.id:
                    stays += step.rest["stays"]
        found = self.estimate_beside(candidate, stays)
        if stays:
            sleeper = f"{'sleeper':<14}{human_bytes(stays)} a GPU, which is taken off the card's size"
            found["lines"] = [sleeper, *found["lines"]]
        return found

    def estimate_beside(self, candidate: Candidate, taken: int) -> Needed:
        """Whether it fits its cards, if so many bytes of each are taken."""
        from ...sglang.fit import api as fit

        contents = self._contents(candidate)
        missing = {each["path"]: contents[role]["missing_bytes"] for role, each in candidate.checkpoints.items()}
        cards = self.cards_of(candidate.identity)
        if taken:
            cards = [{**gpu, "memory_total": max(gpu["memory_total"] - taken, 1)} for gpu in cards]
        return {
            **fit.estimate(_versioned(candidate), contents["model"], cards, contents.get("draft")),
            "missing": missing,
        }

    def _contents(self, candidate: Candidate) -> dict[str, CheckpointContents]:
        store, settings = self.machine.layout.checkpoints, self.inventory["settings"]["checkpoint"]
        describe = self.machine.checkpoints.describe
        return {role: describe(each["spec"], store, settings) for role, each in candidate.checkpoints.items()}

    def with_way_out(self, candidate: Candidate, findings: list[Finding]) -> list[Finding]:
        """The findings of its estimate. If any refuses it, the last of those gives the nearest layout that starts."""
        from ...sglang.fit import nearest

        refusals = [each for each in findings if each["level"] == "error"]
        if not refusals:
            return findings
        claimed = set(self.binding.idle_gpus)
        for name in [member["release"] for member in started(self.target).values()]:
            claimed.update(self.snapshot.releases[name].gpus)
        spare = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] not in claimed]
        contents, own = self._contents(candidate), self.cards_of(candidate.identity)
        way_out = nearest.advice(_versioned(candidate), contents["model"], own, spare, contents.get("draft"))
        refusals[-1]["message"] = f"{refusals[-1]['message']} {way_out}".rstrip()
        return findings

    def objections(self) -> list[Finding]:
        """What the operator must fix or allow before the plan may run."""
        found = list(self.binding.findings)
        for candidate in self.binding.candidates:
            found += self.mistakes(candidate)
        found += self._taken_ports()
        if not self.binding.findings:
            found += Consent(self.inventory, self.snapshot, self.state, self.target, self.plan).lacking()
        return found

    def _taken_ports(self) -> Iterator[Finding]:
        """Find other programs on the ports of stored releases that are to start. Nothing holds those meanwhile."""
        starting = releases_with(self.plan.steps, "start")
        for name, release in self.snapshot.stored.items():
            if name in starting and isinstance(release, StoredRelease):
                for text in ports_taken(self.snapshot, release):
                    yield error("port-in-use", f"{release.service}: {text}")

    def mistakes(self, candidate: Candidate) -> list[Finding]:
        """What is wrong with a service, now that this host's network, build and folders are known."""
        found = []
        if self.is_new(candidate):
            try:
                self.machine.node_environment(candidate.identity)
            except HearthError as failure:
                found.append(error("nodes", str(failure)))
            said = "\n".join(self.inventory["wanted"]["notes"])  # by the controller, if it knows this version
            found += [each for each in candidate.objections if each["level"] == "error" or each["message"] not in said]
            if candidate.build and candidate.cuda_home:
                found += cuda.check_beside(candidate.build["packages"], self.inventory["settings"]["cuda"])
        else:
            found += [each for each in candidate.objections if each["code"] in UNSEEN]
        for folder in candidate.checkpoints.values():
            if "path" not in folder["spec"]:
                continue
            problem: str | None = folder["problem"]
            if folder["ready"] and self.changes:
                problem = self.machine.checkpoints.unreadable(folder["path"])
            if problem:
                found.append(error("model-folder", problem))
        name = candidate.service["name"]
        return [{**finding, "message": f"{name}: {finding['message']}"} for finding in found]

    def unprepared(self, candidate: Candidate) -> list[str]:
        """What the stages before the change have still to do for it."""
        found = []
        if candidate.build is None:
            found.append("its engine is not built yet. Run site.yml with the tag 'build'.")
        elif self.binding.integrity(candidate).edits:
            found.append(f"{self.binding.integrity(candidate).describe()}. Run site.yml with the tag 'build'.")
        for folder in candidate.checkpoints.values():
            if "repo" not in folder["spec"]:
                continue
            if not folder["ready"]:
                found.append(f"{folder['problem']} Run site.yml with the tag 'checkpoint'.")
                continue
            unreadable = self.machine.checkpoints.unreadable(folder["path"])
            if unreadable:
                found.append(unreadable)
        return [f"{candidate.service['name']}: {text}" for text in found]

    def require_way_back(self) -> None:
        staying, members = releases_of(self.target), started(self.state.current)
        leaving = {name: member for name, member in members.items() if member["release"] not in staying}
        problems = why_unstartable(self.machine, leaving, self.snapshot.releases)
        if problems and self.options["require_way_back"]:
            raise HearthError(
                f"Generation {self.state.committed} could not be started again, so there would be no way back: "
                f"{'; '.join(each.rstrip('.') for each in problems)}. "
                "Repair it with its own inventory, or add -e promote_require_way_back=false."
            )
