"""What the release of a step is held to, and where its findings go.

The actions are the same for a service, a comparison's variant and a rehearsal. These classes hold what differs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from ...base.errors import HearthError
from ...base.system.secrets import scrub, scrub_record
from ...model.attempt import ServiceEvidence
from ...model.comparison import LIVE
from ...model.fidelity import GATE as FIDELITY
from ...model.fidelity import Reference, Yardsticks
from ...model.gates import GateResult, GateSummary, Stage
from ...model.machine import Machine
from ...model.observed import Observed
from ...model.release import Release, StoredRelease, is_rehearsal, is_trial
from ...model.specs import Finding
from ...sglang.diagnosis import diagnose
from ...sglang.resolved.comparison import compare
from ..change import attempt, checks, references, trial_records
from ..change.answers import note_answers
from ..change.checks import Check
from ..change.lease import Busy, host_lock, load_change
from ..change.model import Change
from ..generation.ledger import Ledger
from ..generation.state import Member, load_state
from ..release.store import note_observed, observed, remove_release
from . import failure

LOG_LINES = 400  # in which the cause of a variant's failure is looked for
KEPT_LOG_LINES = 30


class Subject:
    """A release that is held to nothing, and of which nothing is kept."""

    needs_warming = True  # before its first gates

    def __init__(self, machine: Machine, change: Change) -> None:
        self.machine = machine
        self.change = change
        self.handed_on: list[Reference] = []  # by the fidelity gate

    def put_to(self, test: Callable[[], None]) -> str | None:
        """Run an action that judges the release. Returns the cause of a failure that is not the change's."""
        test()
        return None

    def note_start(self, seconds: float) -> None:
        """Keep how long it took to load."""

    def judge_resolved(self, values: dict[str, Any]) -> list[str]:
        """Hold the engine's settings to what was asked. Returns notes for the operator."""
        return []

    def checks(self, stage: Stage) -> Sequence[Check]:
        return []

    def note_gate(self, result: GateResult) -> None:
        """Keep a result, whatever it is."""

    def judge_gate(self, result: GateResult) -> None:
        """Raise if the result rules the release out."""

    def before_stop(self) -> None:
        """Close its findings, since nothing more will be asked of it."""

    def after_stop(self) -> None:
        """Remove what is not to outlive its processes."""


class Service(Subject):
    """A release of a generation. Its findings are the attempt's evidence."""

    def __init__(self, machine: Machine, change: Change, release: Release, releases: Mapping[str, Release]) -> None:
        super().__init__(machine, change)
        self.release = release
        self.releases = releases
        self.is_gated = isinstance(release, StoredRelease) and not change.restoring
        self.needs_warming = self.is_gated
        self.evidence = ServiceEvidence(notes=[], gates=[])
        if change.kind == change.attempt["kind"]:  # a restore adds nothing to the evidence of what it takes back
            self.evidence = attempt.entry(change.attempt, release.id)

    @property
    def member(self) -> Member:
        return self.change.target["services"][self.release.service]

    def judge_resolved(self, values: dict[str, Any]) -> list[str]:
        release = cast(StoredRelease, self.release)
        predecessor = load_state(self.machine).current["services"].get(self.release.service)
        previous = None
        if predecessor:
            previous = observed(self.machine, predecessor["release"]).get("resolved")
        findings = compare(release.args, values, previous, self.member["resolved"])
        notes = [finding["message"] for finding in findings]
        self.evidence["notes"] += notes
        try:
            _require_resolved(self.release, findings)
        except failure.Rejected:
            self.change.failed_gates.append(self.release.id)
            raise
        note_observed(self.machine, self.release.id, Observed(resolved=values, notes=notes))
        return notes

    def checks(self, stage: Stage) -> Sequence[Check]:
        machine, release = self.machine, self.release
        if not self.is_gated:
            return checks.liveness(machine, release, self.member, stage)
        state = load_state(machine)
        ledger = Ledger(machine, state, self.releases)
        baselines = ledger.baselines(state.current, release.service, self.member)
        accept_slower = self.change.attempt.get("accept_slower")
        yardsticks = None
        if references.is_wanted(self.member):
            yardsticks = Yardsticks(
                references.origin_of(machine, release),
                references.earlier(machine, state, release.service, self.member),
                references.of_canary(machine, release.service),
                self.change.attempt.get("accept_shift"),
                self.handed_on.append,
            )
        return checks.gates(machine, release, self.member, stage, baselines, accept_slower, yardsticks)

    def note_gate(self, result: GateResult) -> None:
        self.evidence["gates"].append(result)

    def judge_gate(self, result: GateResult) -> None:
        if checks.blocks(result):
            self.change.failed_gates.append(self.release.id)
            raise failure.failed_gate(self.release, result)
        note_answers(self.machine, self.release, result)
        if result["gate"] == "speed" and result["stage"] == "direct":
            accept_slower = self.change.attempt.get("accept_slower")
            checks.note_speed(self.machine, self.release, result, accept_slower)
        if result["gate"] == FIDELITY and references.is_wanted(self.member):
            reason = self.change.attempt.get("accept_shift")
            references.note_proven(self.machine, self.release, self.member, self.handed_on, reason)


class Variant(Subject):
    """A comparison's variant. What goes wrong with its engine is its result, and no failure of the change."""

    def __init__(self, machine: Machine, change: Change, release: StoredRelease) -> None:
        super().__init__(machine, change)
        self.release = release
        order = trial_records.load_order(machine)
        self.load = order["load"]
        self.trial = order["trials"][release.id]
        self.results = trial_records.load_results(machine)
        self.result = self.results["trials"][self.trial["key"]]
        self.was_loaded = bool(self.result["rounds"])  # so only its health is still in question

    def put_to(self, test: Callable[[], None]) -> str | None:
        if self.result["failure"] is not None:
            return None
        try:
            test()
        except HearthError as error:
            self._note_failure(error)
        trial_records.save_results(self.machine, self.results)
        return self.result["failure"]

    def _note_failure(self, error: HearthError) -> None:
        servers, release = self.machine.servers, self.release
        cause = scrub(str(error), [release.key, *release.secrets["texts"]])
        cause = cause.replace(release.id, "It")  # the report knows it by the variant's name
        log = servers.log(release, LOG_LINES, self.change.attempt["started"])
        if log and servers.inspect(release).state != "running":
            cause += f" {diagnose(log)[1]}"
        self.result["failure"] = cause
        self.result["log"] = log[-KEPT_LOG_LINES:]

    def note_start(self, seconds: float) -> None:
        self.result["start_seconds"] = round(seconds, 1)

    def judge_resolved(self, values: dict[str, Any]) -> list[str]:
        findings = compare(self.release.args, values, None, self.trial["required"])
        self.result["resolved"] = values
        self.result["notes"] = [finding["message"] for finding in findings]
        _require_resolved(self.release, findings)
        return self.result["notes"]

    def checks(self, stage: Stage) -> Sequence[Check]:
        gates = {}
        for name, options in self.trial["gates"].items():
            if name == "health" or not self.was_loaded:
                gates[name] = {**options, "stages": [stage]}
        release = self.release
        member = Member(release=release.id, aliases=[release.service], gates=gates, resolved={}, state="started")
        return checks.gates(self.machine, release, member, stage, (), fidelity=self._yardsticks(member))

    def _yardsticks(self, member: Member) -> Yardsticks | None:
        """It is held to the live service, as its promotion would be, or else to the comparison's baseline."""
        if not references.is_wanted(member):
            return None
        machine, release = self.machine, self.release
        earlier = references.earlier(machine, load_state(machine), release.service, {**member, "aliases": []})
        earlier = earlier or trial_records.load_baseline(machine)
        origin = references.origin_of(machine, release)
        origin["release"] = f"'{self.trial['name']}'"
        return Yardsticks(origin, earlier, keep=self.handed_on.append)

    def note_gate(self, result: GateResult) -> None:
        if not self.was_loaded:
            summary = GateSummary(gate=result["gate"], status=result["status"], msg=result["msg"])
            self.result["gates"].append(scrub_record(summary))
        if result["gate"] == FIDELITY:
            self.result["fidelity"] = result["metrics"]
            if self.handed_on and self.trial["name"] == LIVE:
                trial_records.save_baseline(self.machine, self.handed_on[0])

    def judge_gate(self, result: GateResult) -> None:
        if checks.blocks(result):
            when = " after its load" if self.was_loaded else ""
            raise HearthError(f"It failed the {result['gate']} gate{when}: {result['msg']}")

    def before_stop(self) -> None:
        self.result["ended"] = self.machine.clock.time()
        trial_records.save_results(self.machine, self.results)

    def after_stop(self) -> None:
        discard(self.machine, self.release)


class Rehearsal(Subject):
    """A release with dummy weights, whose answers mean nothing. Its steps run without the host's lock."""

    def __init__(self, machine: Machine, change: Change, release: StoredRelease) -> None:
        super().__init__(machine, change)
        self.release = release
        self.resolved: dict[str, Any] = {}

    def judge_resolved(self, values: dict[str, Any]) -> list[str]:
        self.resolved = values
        return []

    def after_stop(self) -> None:
        """Remove the rehearsal. An open change may name it, and then its record is left to prune."""
        _remove_disk_tiers(self.machine, self.release)
        with suppress(Busy, OSError), host_lock(self.machine, patience=3):
            if load_change(self.machine) is None:
                discard(self.machine, self.release)


def subject_of(machine: Machine, change: Change, release: Release, releases: Mapping[str, Release]) -> Subject:
    """The release's part in this change. A variant or a rehearsal that is only in its way is stopped like a service."""
    if isinstance(release, StoredRelease):
        if change.kind == "comparison" and is_trial(release):
            return Variant(machine, change, release)
        if change.kind == "rehearsal" and is_rehearsal(release):
            return Rehearsal(machine, change, release)
    return Service(machine, change, release, releases)


def _require_resolved(release: Release, findings: Sequence[Finding]) -> None:
    errors = [finding["message"] for finding in findings if finding["level"] == "error"]
    if errors:
        advice = "Correct the service's args, or the values under its `resolved`, and run site.yml again."
        raise failure.Rejected(f"{release.id} did not resolve as required: {' '.join(errors)}", advice)


def _remove_disk_tiers(machine: Machine, release: StoredRelease) -> None:
    with suppress(OSError):
        for disk_tier in release.caches[1:]:
            machine.disk.remove_cache(Path(disk_tier))


def discard(machine: Machine, release: StoredRelease) -> None:
    """Remove all of a stopped variant or rehearsal but its compiled kernels. The caller holds the lock."""
    _remove_disk_tiers(machine, release)
    with suppress(OSError):
        remove_release(machine, release.id)
        machine.servers.reload()
