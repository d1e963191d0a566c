"""The steps of a comparison on this host, and what stands in their way. Reads only."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...base.errors import HearthError
from ...base.files import digest
from ...model.comparison import LIVE, Trial
from ...model.machine import Machine
from ...model.protocol import Comparing
from ...model.release import Identity, StoredRelease
from ..change import results as store
from ..change.model import ChangeStep
from ..change.planning import make_room
from ..generation.state import routes_of, started
from ..opening.proposal import Proposal
from ..release.binding import Candidate
from ..release.sleepers import Rest
from ..release.standby import choose
from .variants import as_trial, free_cards, like_live, placed


class Entry(NamedTuple):
    trial: Trial
    candidate: Candidate


class Schedule:
    """The trials that disturb nothing come first, so that an outage is as short as it can be."""

    def __init__(self, machine: Machine, run: str, request: Comparing[Any]) -> None:
        self.machine, self.request, self.notices = machine, request, list[str]()
        self.facts = machine.cards.facts(probe=False)
        self.proposal = proposal = Proposal(machine, run, request.inventory, self.facts, None)
        if problems := [*(each["message"] for each in proposal.binding.findings), *proposal.binding.gpu_problems]:
            raise HearthError("\n".join(problems))
        self.committed, self.snapshot = proposal.state.current, proposal.snapshot
        self.service = proposal.binding.candidates[0].service
        self.member = started(self.committed).get(self.service["name"])
        self.live = self.snapshot.stored.get(self.member["release"]) if self.member else None
        self.entries = self._entries()
        earlier = store.resumable(machine) if request.resume else {}
        self.kept = {
            each.trial["key"]: earlier[each.trial["key"]] for each in self.entries if each.trial["key"] in earlier
        }
        self.todo = [each for each in self.entries if each.trial["key"] not in self.kept]
        late = [each for each in self.todo if _taken_down(self._room([each], {}))]
        early = [each for each in self.todo if each not in late]
        self.steps = [*self._room(early, {}), *self._trials(early)]
        if late:
            clearing = self._room(late, self._standby(late))
            self.steps += [*(step for step in clearing if step not in self.steps), *self._trials(late)]
        self.down = _taken_down(self.steps)
        self._note_neighbours()

    def _note_neighbours(self) -> None:
        cards = {gpu for each in self.todo for gpu in each.candidate.identity.gpus}
        leaving = {step.release for step in self.steps}
        near = [each for each in self.snapshot.occupying if each.id not in leaving and cards & set(each.gpus)]
        if near:
            names = ", ".join(sorted({each.service for each in near}))
            self.notices.append(f"The variants share a card with {names}, so each slows the other down while it works.")

    def _entries(self) -> list[Entry]:
        binding, entries = self.proposal.binding, []
        free = free_cards(self.snapshot, self.committed, self.facts, binding.idle_gpus)
        for variant, candidate in zip(self.request.variants, binding.candidates):
            if variant["name"] == LIVE:
                candidate = self._baseline(candidate)
            gpus = candidate.identity.gpus
            candidate = as_trial(
                candidate, variant["name"], gpus if variant["own_cards"] else placed(gpus, free, self.facts)
            )
            release, gates, required = candidate.identity.id, candidate.service["gates"], candidate.service["resolved"]
            key = digest([release, gates, required, self.request.load])
            trial = Trial(name=variant["name"], key=key, release=release, gates=gates, required=required)
            entries.append(Entry(trial, candidate))
        return entries

    def _baseline(self, asked: Candidate) -> Candidate:
        if not (self.member and isinstance(self.live, StoredRelease)):
            self.notices.append(f"No release of ours serves {self.service['name']}, so '{LIVE}' is the inventory's.")
            return asked
        if self.live.cluster:
            raise HearthError(f"{self.live.id} spans several hosts, and a comparison runs on one.")
        if self.live.id == asked.identity.id:
            return asked
        self.notices.append(
            f"The inventory differs from {self.live.id}, which is '{LIVE}'. Variants lie over the inventory."
        )
        return like_live(self.machine, asked, self.live, self.member)

    def _room(self, entries: list[Entry], standby: dict[str, Rest]) -> list[ChangeStep]:
        """What must go so that any one of these can run."""
        if not entries:
            return []
        all_of_them = _hull([each.candidate.identity for each in entries])
        return make_room(self.snapshot, all_of_them, routes_of(self.committed), standby)

    def _standby(self, entries: list[Entry]) -> dict[str, Rest]:
        """The live release sleeps as deeply as the largest variant needs."""
        live = self.live
        sharing = [each.candidate for each in entries if live and set(live.gpus) & set(each.candidate.identity.gpus)]
        if live is None or not sharing:
            return {}
        cards, rests = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] in live.gpus], []
        for each in sharing:
            choice = choose(self.machine, live, each, cards, (), partial(self.proposal.estimate_beside, each))
            if choice.rest is None:
                self.notices.append(f"{live.id} cannot sleep meanwhile, and starts cold afterwards: {choice.why_not}.")
                return {}
            rests.append(choice.rest)
        return {live.id: max(rests, key=lambda rest: rest["copy"])}

    def _trials(self, entries: list[Entry]) -> list[ChangeStep]:
        steps, indexes = [], {gpu["uuid"]: str(gpu["index"]) for gpu in self.facts["gpus"]}
        for trial, candidate in entries:
            name, step = trial["name"], partial(ChangeStep, release=trial["release"])
            cards = ", ".join(indexes.get(uuid, uuid) for uuid in candidate.identity.gpus)
            steps += [
                step("start", title=f"Start '{name}'" + (f" on GPU {cards}" if cards else "")),
                step("prove", title=f"Run the gates on '{name}'"),
                step("measure", title=f"Load '{name}' at each concurrency"),
                step("recheck", title=f"Check that '{name}' still answers rightly"),
                step("stop", title=f"Stop '{name}'"),
            ]
        return steps

    def objections(self) -> list[str]:
        """Another service's `allow_downtime` is for its own changes, and this one's covers only its own aliases."""
        own = self.member["aliases"] if self.member and self.service["allow_downtime"] else []
        refused = [] if self.request.inventory["allow_downtime"] else [each for each in self.down if each not in own]
        if not refused:
            return []
        return [
            f"No free cards or memory can take every variant, so {', '.join(refused)} would be down until the "
            "comparison ends. Give the variants other GPUs, or accept the outage with -e allow_downtime=true."
        ]

    def lines(self) -> list[str]:
        resumed = [f"Resuming: {', '.join(each['name'] for each in self.kept.values())} already measured."]
        titles = [*(step.title for step in self.steps), f"Return to generation {self.committed['number']}"]
        outage = [f"OUTAGE: {', '.join(self.down)} will be down until the comparison ends."]
        plan = ["Plan:", *(f"  {number}. {title}" for number, title in enumerate(titles, 1))]
        return [*(resumed if self.kept else []), *plan, *self.notices, *(outage if self.down else [])]


def _hull(releases: list[Identity]) -> Identity:
    """One release that claims whatever any of these does."""
    gpus = sorted({gpu for each in releases for gpu in each.gpus})
    largest = max(releases, key=lambda each: each.memory)
    share = max(each.gpu_share or 1 for each in releases)
    return replace(largest, id="every variant", gpus=gpus, gpu_share=share if share < 1 else None)


def _taken_down(steps: list[ChangeStep]) -> list[str]:
    return sorted({alias for step in steps if step.action == "drain" for alias in step.routes})
