"""What it would take for this host to serve what the inventory wants, and what stands in the way. Reads only."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.findings import error
from ...model.gpus import GpuFacts
from ...model.machine import Machine
from ...model.plan import Claim
from ...model.protocol import Inventory
from ...model.release import StoredRelease, claim_of, content, has_no_callers
from ...model.specs import Finding
from ...provision.cuda import api as cuda
from ..change import damage
from ..change.model import Change
from ..change.obstacles import ports_taken
from ..change.planning import Snapshot, plan_change, why_unstartable
from ..change.weights import other_weights
from ..generation import history
from ..generation.ledger import Entry, Ledger, is_measured
from ..generation.members import newly_adopted, wanted_members
from ..generation.state import Generation, load_state, releases_of, routes_of, started
from ..release import difference
from ..release.binding import Binding, Candidate
from ..release.render import revised
from ..release.spelling import UNSEEN
from ..release.standby import Choice, choose
from ..release.store import drifted_files, observed
from ..reports import standby as notices
from ..reports.outage import endings, live_aliases, outage_lengths


def _are_alike(old: difference.Settings, new: difference.Settings) -> bool:
    """Whether at most the safety fixes differ. A flag that is false counts as left out, as it once was stored."""
    changes = [each for each in difference.differences(old, new) if (each.before, each.after) != (None, "false")]
    return all(each.what == difference.SHIELD for each in changes)


class Proposal:
    """`state` has this run's adoption, if there is one, already committed; nothing is saved."""

    def __init__(
        self, machine: Machine, run: str, inventory: Inventory, facts: GpuFacts, pending: Change | None
    ) -> None:
        self.machine, self.inventory, self.facts = machine, inventory, facts
        self.options = inventory["settings"]["promote"]
        self.state = state = load_state(machine)
        newest, now = pending.target if pending else state.current, machine.clock.time()
        self.binding = binding = Binding(machine, inventory, facts, newest["pins"], state.gpu_pins, releases_of(newest))
        adopted = [server for _spec, server in binding.adopted]
        self.snapshot = Snapshot(machine, [*(each.identity for each in binding.candidates), *adopted])
        adopting = newly_adopted(state, binding)
        self.adopted_routes = {alias: each["release"] for each in adopting.values() for alias in each["aliases"]}
        self.adopts = bool(adopting)
        if adopting:
            services = {**state.current["services"], **adopting}
            state.commit(state.draft(services, f"{run}-adoption", "adoption", state.current["pins"], now))
            self.snapshot.routes.update(self.adopted_routes)
        members = wanted_members(binding, state.current["services"])
        self.target = state.draft(members, run, "promotion", binding.pins, now)
        approval = self.options["approval"] != "none" and self.target["number"] != state.committed
        restart = [*inventory["restart"], *(each.service["name"] for each in self.running_edits())]
        restart += self._on_other_weights()
        self.standby = self._choose_standby()
        rests = {name: choice.rest for name, choice in self.standby.items() if choice.rest}
        self.plan = plan_change(self.snapshot, "promotion", self.target, self._proven(), approval, (), restart, rests)

    def _proven(self) -> Generation:
        """The generation whose proofs stand. To accept a fall with no other change, its speed is measured again."""
        current, reason = self.state.current, self.options.get("accept_slower")
        if not reason or self.target["number"] != current["number"]:
            return current
        entries = Ledger(self.machine, self.state, self.snapshot.releases).page(current).services
        members = current["services"].items()
        standing = {name: it for name, it in members if not is_measured(it) or entries[name].accepted == reason}
        return {**current, "services": standing}

    def running_edits(self) -> list[Candidate]:
        """Those whose engine was started while its build was edited. A repair does not reach a running process."""
        servers = [(each, self.snapshot.servers[each.identity.id]) for each in self.binding.candidates]
        return [each for each, it in servers if it.occupies and self.binding.integrity(each).affects(it.started)]

    def _on_other_weights(self) -> list[str]:
        """The services whose folder has been put back since their engine loaded it."""
        servers, wanted = self.snapshot.servers, [each.identity for each in self.binding.candidates]
        return [each.service for each in wanted if other_weights(self.machine, each.id, servers[each.id].invocation)]

    def _choose_standby(self) -> dict[str, Choice]:
        """For each running release that is replaced in a service with `standby`."""
        choices, before, wanted = {}, started(self.state.current), started(self.target)
        for new in self.binding.candidates:
            name = new.service["name"]
            old = self.snapshot.stored.get(before[name]["release"]) if name in before and name in wanted else None
            if new.service["standby"] and old and old.id != new.identity.id and old.id in self.snapshot.routes.values():
                others = [self.snapshot.releases[each["release"]] for key, each in wanted.items() if key != name]
                taken = [*self.binding.idle_gpus, *(gpu for each in others for gpu in each.gpus)]
                cards = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] in old.gpus]
                claims = [*map(claim_of, [new.identity, *others]), Claim(frozenset(self.binding.idle_gpus))]
                estimate, room = partial(self.estimate_beside, new), claim_of(old).fits_beside(claims)
                choices[old.id] = choose(self.machine, old, new, cards, taken, estimate, room)
        return choices

    def standby_notices(self) -> list[str]:
        resting = {step.release for step in self.plan.steps if step.rest}
        woken = {step.release for step in self.plan.steps if step.action == "wake"}
        return [
            notices.planned(
                self.machine, name, each, name in resting, bool(each.rest and each.rest["successor"] in woken)
            )
            for name, each in self.standby.items()
        ]

    def is_new(self, candidate: Candidate) -> bool:
        """Whether it has never run here. Laying it down does not spare it any check."""
        name = candidate.identity.id
        held = any(name in releases_of(each) for each in self.state.generations)
        return name not in self.snapshot.stored or not (held or observed(self.machine, name))

    @property
    def drift(self) -> list[str]:
        wanted = [self.snapshot.releases[name] for name in releases_of(self.target)]
        return [path for release in wanted for path in drifted_files(self.machine, release)]

    @property
    def changes(self) -> bool:
        repinned = self.inventory["update_gpu_pins"] and self.binding.gpu_pins != self.state.gpu_pins
        if repinned or not self.plan.idle or self.adopts or self.drift or self.target != self.state.current:
            return True
        return bool(self.mends or self.revisions)

    @property
    def mends(self) -> list[str]:
        """The damage that this run puts right, a clause each."""
        lost = set(releases_of(self.state.current)).intersection(releases_of(self.target)) - self.snapshot.stored.keys()
        lost -= set(self.adopted_routes.values())
        return [*damage.mendable(self.machine), *(f"the record of {name} is lost" for name in sorted(lost))]

    @property
    def revisions(self) -> list[StoredRelease]:
        """The stored releases whose stop timeout or `needs` has changed, as they are to be. None restarts for it."""
        snapshot = self.snapshot
        ours = [
            each for each in snapshot.stored.values() if isinstance(each, StoredRelease) and not has_no_callers(each)
        ]
        return [new for old in ours if (new := revised(self.machine.config, old, snapshot.releases[old.id])) != old]

    def outage_notices(self) -> dict[str, str]:
        """For each alias that would be down, how long that is likely to last."""
        return {**self._interruptions(), **endings(self.snapshot, self.state.current, self.target)}

    def _interruptions(self) -> dict[str, str]:
        lengths = outage_lengths(self.snapshot, self.plan, self.state.current)
        return {alias: f"{text}, plus its gates" for alias, text in lengths.items()}

    def estimate(self, candidate: Candidate) -> dict[str, Any]:
        """fit.api.estimate, with the bytes that are still to be downloaded. It counts a sleeper on the same cards."""
        rests = [step.rest for step in self.plan.steps if step.rest]
        stays = sum(rest["stays"] for rest in rests if rest["successor"] == candidate.identity.id)
        found = self.estimate_beside(candidate, stays)
        sleeper = [f"{'sleeper':<14}{human_bytes(stays)} a GPU, which is taken off the card's size"] if stays else []
        return {**found, "lines": [*sleeper, *found["lines"]]}

    def estimate_beside(self, candidate: Candidate, taken: int) -> dict[str, Any]:
        from ...sglang.fit import api as fit

        describe, store = self.machine.checkpoints.describe, self.machine.layout.checkpoints
        settings = self.inventory["settings"]["checkpoint"]
        found = {role: describe(each["spec"], store, settings) for role, each in candidate.checkpoints.items()}
        cards = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] in candidate.identity.gpus]
        cards = [{**gpu, "memory_total": max(gpu["memory_total"] - taken, 1)} if taken else gpu for gpu in cards]
        missing = {candidate.checkpoints[role]["path"]: each["missing_bytes"] for role, each in found.items()}
        service = candidate.service.copy()
        if candidate.build and "version" not in candidate.engine:  # an image or a branch tells it once built
            service["engine"] = {"version": candidate.build["version"]}
        return {**fit.estimate(service, found["model"], cards, found.get("draft")), "missing": missing}

    def objections(self) -> list[Finding]:
        """What the operator must fix or allow before the plan may run."""
        mistakes = [finding for each in self.binding.candidates for finding in self.mistakes(each)]
        mistakes += self._taken_ports()
        return [*self.binding.findings, *mistakes, *([] if self.binding.findings else self._consent())]

    def _taken_ports(self) -> list[Finding]:
        """A release keeps the port that it was laid down with, and nothing holds it while the release is stopped."""
        starting = {step.release for step in self.plan.steps if step.action == "start"}
        return [
            error("port-in-use", f"{each.service}: {text}")
            for name, each in self.snapshot.stored.items()
            if name in starting and isinstance(each, StoredRelease)
            for text in ports_taken(self.snapshot, each)
        ]

    def mistakes(self, candidate: Candidate) -> list[Finding]:
        service, build, found = candidate.service, candidate.build, []
        if self.is_new(candidate):
            try:
                self.machine.node_environment(candidate.identity)
            except HearthError as failure:
                found.append(error("nodes", str(failure)))
            said = "\n".join(self.inventory["wanted"]["notes"])  # by the controller, if it knows this version
            found += [each for each in candidate.objections if each["level"] == "error" or each["message"] not in said]
            if build and candidate.cuda_home:
                found += cuda.check_beside(build["packages"], self.inventory["settings"]["cuda"])
        else:
            found += [each for each in candidate.objections if each["code"] in UNSEEN]
        for folder in candidate.checkpoints.values():
            if "path" in folder["spec"] and not folder["ready"]:
                found.append(error("model-folder", folder["problem"]))
            elif "path" in folder["spec"] and self.changes:
                closed = self.machine.checkpoints.unreadable(folder["path"])
                found += [error("model-folder", closed)] if closed else []
        return [{**finding, "message": f"{service['name']}: {finding['message']}"} for finding in found]

    def unprepared(self, candidate: Candidate) -> list[str]:
        """What the stages before the change have still to do for it."""
        found = ["its engine is not built yet. Run site.yml with the tag 'build'."] if candidate.build is None else []
        if candidate.build and (edited := self.binding.integrity(candidate).describe()):
            found.append(f"{edited}. Run site.yml with the tag 'build'.")
        for folder in candidate.checkpoints.values():
            if "repo" in folder["spec"] and not folder["ready"]:
                found.append(f"{folder['problem']} Run site.yml with the tag 'checkpoint'.")
            elif "repo" in folder["spec"]:
                found += filter(None, [self.machine.checkpoints.unreadable(folder["path"])])
        return [f"{candidate.service['name']}: {text}" for text in found]

    def _consent(self) -> list[Finding]:
        current, found = self.state.current, []
        if current["services"] and not self.target["services"] and not self.options["allow_empty"]:
            message = (
                f"sglang_services is empty or missing, and this host serves {', '.join(current['services'])}. "
                "Check the inventory's group names. To retire everything, add -e promote_allow_empty=true."
            )
            return [error("empty", message)]
        if not self.options["reinstall"] and self._was_rolled_back():
            message = (
                "The inventory still asks for what was rolled back. Put the inventory back to what generation "
                f"{current['number']} runs, or fix it. To install it again anyway, add -e promote_reinstall=true."
            )
            found.append(error("rolled-back", message))
        if not self.inventory["allow_downtime"]:
            found += self._refused_interruptions() + self._refused_endings()
        return found

    def _was_rolled_back(self) -> bool:
        """A release that was rolled back is also known by its settings, once it is pruned or lacks a safety fix."""
        state, releases = self.state, self.snapshot.releases
        if history.was_rolled_back(state, self.target):
            return True
        if not state.rejected:
            return False
        ledger = Ledger(self.machine, state, releases)
        past = [entry for each in state.generations for entry in ledger.page(each).services.values()]
        for service, member in self.target["services"].items():
            wanted = difference.settings(releases[member["release"]])
            alike = [it for it in past if it.service == service and _are_alike(it.settings, wanted)]
            twins = {it.release for it in alike if not self._differs_unseen(it, member["release"])}
            if twins.intersection(state.rejected) and not {member["release"], *twins} & set(releases_of(state.current)):
                return True
        return False

    def _differs_unseen(self, entry: Entry, wanted_id: str) -> bool:
        """Whether two releases whose settings read alike may differ in a secret, or in something else not shown."""
        wanted = self.snapshot.releases[wanted_id]
        if entry.settings.get(difference.SHIELD) != difference.settings(wanted).get(difference.SHIELD):
            return False
        return entry.release in self.snapshot.stored or bool(content(wanted).get("secrets"))

    def _refused_interruptions(self) -> list[Finding]:
        owners = routes_of(self.target)
        allowed = {each.identity.id for each in self.binding.candidates if each.service["allow_downtime"]}
        refused = [text for alias, text in self._interruptions().items() if owners[alias] not in allowed]
        if refused:
            shared = any(each.identity.gpu_share for each in self.binding.candidates)
            smaller = ", or a gpu_share that fits beside the old one" if shared else ""
            message = (
                f"The old and new releases cannot run together, so {'; '.join(refused)}. "
                f"Give the service other GPUs{smaller}, or accept the outage with -e allow_downtime=true."
            )
            return [error("downtime", message)]
        return []

    def _refused_endings(self) -> list[Finding]:
        """A service's own `allow_downtime` covers the aliases that it has now, as long as the inventory names it."""
        if not self.target["services"] and self.options["allow_empty"]:
            return []
        snapshot, current, refused = self.snapshot, self.state.current, []
        allowed = {each.service["name"] for each in self.binding.candidates if each.service["allow_downtime"]}
        owners = live_aliases(snapshot, current)
        for alias, text in endings(snapshot, current, self.target).items():
            if snapshot.releases[owners[alias]].service not in allowed:
                refused.append(text)
        if refused:
            message = (
                f"The inventory takes away what callers use now: {'; '.join(refused)}. "
                "Check that the inventory is up to date. If you mean it, accept the outage with -e allow_downtime=true."
            )
            return [error("downtime", message)]
        return []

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
