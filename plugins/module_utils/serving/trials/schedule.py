"""The steps of a comparison on this host, and what stands in their way. Reads only."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...base.errors import HearthError
from ...base.files import digest
from ...model.comparison import LIVE, Result, Trial
from ...model.machine import Machine
from ...model.protocol import Comparing
from ...model.release import Identity, StoredRelease
from ..change import trial_records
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
        self.machine = machine
        self.request = request
        self.notices: list[str] = []
        self.facts = machine.cards.facts(probe=False)
        self.proposal = Proposal(machine, run, request.inventory, self.facts, None)
        binding = self.proposal.binding
        problems = [finding["message"] for finding in binding.findings] + binding.gpu_problems
        if problems:
            raise HearthError("\n".join(problems))
        self.committed = self.proposal.state.current
        self.snapshot = self.proposal.snapshot
        self.service = binding.candidates[0].service
        self.member = started(self.committed).get(self.service["name"])
        self.live = self.snapshot.stored.get(self.member["release"]) if self.member else None
        self.entries = self._entries()
        earlier = trial_records.resumable(machine) if request.resume else {}
        self.kept: dict[str, Result] = {}  # what an interrupted comparison measured, by the trial's key
        self.todo: list[Entry] = []
        for entry in self.entries:
            key = entry.trial["key"]
            if key in earlier:
                self.kept[key] = earlier[key]
            else:
                self.todo.append(entry)
        self.steps = self._steps()
        self.down = _taken_down(self.steps)
        self._note_neighbours()

    def _steps(self) -> list[ChangeStep]:
        early, late = [], []
        for entry in self.todo:
            if _taken_down(self._room([entry], {})):
                late.append(entry)
            else:
                early.append(entry)
        steps = self._room(early, {}) + self._trials(early)
        for step in self._room(late, self._standby(late)):
            if step not in steps:
                steps.append(step)
        return steps + self._trials(late)

    def _note_neighbours(self) -> None:
        cards = set()
        for entry in self.todo:
            cards.update(entry.candidate.identity.gpus)
        leaving = {step.release for step in self.steps}
        neighbours = set()
        for release in self.snapshot.occupying:
            if release.id not in leaving and cards.intersection(release.gpus):
                neighbours.add(release.service)
        if neighbours:
            names = ", ".join(sorted(neighbours))
            self.notices.append(f"The variants share a card with {names}, so each slows the other down while it works.")

    def _entries(self) -> list[Entry]:
        binding, entries = self.proposal.binding, []
        free = free_cards(self.snapshot, self.committed, self.facts, binding.idle_gpus)
        for variant, candidate in zip(self.request.variants, binding.candidates):
            if variant["name"] == LIVE:
                candidate = self._baseline(candidate)
            gpus = candidate.identity.gpus
            if not variant["own_cards"]:
                gpus = placed(gpus, free, self.facts)
            candidate = as_trial(candidate, variant["name"], gpus)
            release = candidate.identity.id
            gates = candidate.service["gates"]
            required = candidate.service["resolved"]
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
        """How the live release is to sleep: as deeply as the largest variant needs."""
        live = self.live
        if live is None:
            return {}
        cards = self.proposal.cards_of(live)
        deepest: dict[str, Rest] = {}
        for _trial, candidate in entries:
            if set(live.gpus).isdisjoint(candidate.identity.gpus):
                continue
            estimate = partial(self.proposal.estimate_beside, candidate)
            rest, why_not = choose(self.machine, live, candidate, cards, (), estimate)
            if rest is None:
                self.notices.append(f"{live.id} cannot sleep meanwhile, and starts cold afterwards: {why_not}.")
                return {}
            if not deepest or rest["copy"] > deepest[live.id]["copy"]:
                deepest[live.id] = rest
        return deepest

    def _trials(self, entries: list[Entry]) -> list[ChangeStep]:
        steps = []
        indexes = {gpu["uuid"]: str(gpu["index"]) for gpu in self.facts["gpus"]}
        for trial, candidate in entries:
            name = trial["name"]
            step = partial(ChangeStep, release=trial["release"])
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
        """Refuse an outage that has no consent. The service's own `allow_downtime` covers only its own aliases."""
        if self.request.inventory["allow_downtime"]:
            return []
        refused = set(self.down)
        if self.member and self.service["allow_downtime"]:
            refused -= set(self.member["aliases"])
        if not refused:
            return []
        return [
            f"No free cards or memory can take every variant, so {', '.join(sorted(refused))} would be down until the "
            "comparison ends. Give the variants other GPUs, or accept the outage with -e allow_downtime=true."
        ]

    def lines(self) -> list[str]:
        """The plan, for the operator."""
        lines = []
        if self.kept:
            names = ", ".join(result["name"] for result in self.kept.values())
            lines.append(f"Resuming: {names} already measured.")
        lines.append("Plan:")
        for number, step in enumerate(self.steps, 1):
            lines.append(f"  {number}. {step.title}")
        lines.append(f"  {len(self.steps) + 1}. Return to generation {self.committed['number']}")
        lines += self.notices
        if self.down:
            lines.append(f"OUTAGE: {', '.join(self.down)} will be down until the comparison ends.")
        return lines


def _hull(releases: list[Identity]) -> Identity:
    """One release that claims whatever any of these does."""
    gpus = sorted({gpu for each in releases for gpu in each.gpus})
    largest = max(releases, key=lambda each: each.memory)
    share = max(each.gpu_share or 1 for each in releases)
    return replace(largest, id="every variant", gpus=gpus, gpu_share=share if share < 1 else None)


def _taken_down(steps: list[ChangeStep]) -> list[str]:
    return sorted({alias for step in steps if step.action == "drain" for alias in step.routes})
