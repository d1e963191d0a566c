"""The steps of one trial. What goes wrong with its engine is its result, and no failure of the change."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...base.errors import HearthError
from ...base.system.secrets import scrub, scrub_record
from ...model.comparison import Round
from ...model.machine import GateResult, Machine
from ...model.plan import Action
from ...model.release import StoredRelease
from ...proof import figures
from ...sglang.diagnosis import diagnose
from ...sglang.resolved.comparison import compare
from ..change import prove
from ..change import results as store
from ..change.model import Change
from ..change.prove import Check
from ..generation.state import Member
from ..release.store import remove_release
from ..reports import progress
from . import lifecycle

WARM_UP_TOKENS = 32
LOG_LINES = 400


class TrialStep:
    """One call does the step, or as much of it as `seconds` allow. `paused` then tells which."""

    def __init__(self, machine: Machine, change: Change, release: StoredRelease, seconds: float) -> None:
        self.machine, self.change, self.release, self.seconds = machine, change, release, seconds
        self.pause_at, self.paused, self.lines = machine.clock.monotonic() + seconds, False, list[str]()
        order, self.results = store.load_order(machine), store.load_results(machine)
        self.load, self.trial = order["load"], order["trials"][release.id]
        self.result, self.target = self.results["trials"][self.trial["key"]], prove.direct_target(machine, release)

    def do(self, action: Action) -> list[str]:
        result, work = (
            self.result,
            {"start": self.start, "prove": self.prove, "measure": self.measure, "stop": self.check},
        )
        if result["failure"] is None:
            try:
                work[action]()
            except HearthError as error:
                self.fail(error)
        if action == "stop":
            result["ended"] = self.machine.clock.time()
        store.save_results(self.machine, self.results)
        if action == "stop":
            lifecycle.stop(self.machine, self.release, kill=True)  # if its cards stay held, no other trial can start
            discard(self.machine, self.release)
        return self.lines

    def fail(self, error: HearthError) -> None:
        servers, release = self.machine.servers, self.release
        cause = scrub(str(error), [release.key, *release.secrets["texts"]]).replace(release.id, "It")
        log = servers.log(release, LOG_LINES, self.change.attempt["started"])
        if log and servers.inspect(release).state != "running":
            cause += f" {diagnose(log)[1]}"
        self.result.update({"failure": cause, "log": log[-30:]})
        self.lines.append(f"FAILED: {cause}")
        self.paused = False

    def require_alive(self, when: str) -> None:
        lifecycle.require_same_process(self.machine, self.release, self.change.invocations[self.release.id], when)

    def start(self) -> None:
        machine, cursor = self.machine, self.change.cursor
        if "wait" not in cursor:
            cursor["wait"] = lifecycle.start(machine, self.release, restoring=False)
        self.change.invocations[self.release.id] = cursor["wait"]["invocation"]
        self.paused = not lifecycle.wait_until_ready(machine, self.release, cursor["wait"], self.seconds)
        seconds = machine.clock.monotonic() - cursor["wait"]["began"]
        if self.paused:
            self.lines += [progress.report(machine, self.release, cursor["wait"])]
        else:
            self.result["start_seconds"] = round(seconds, 1)

    def prove(self) -> None:
        done = self.change.cursor.get("checks", 0)
        if not done:
            self.machine.engines.warm_up(self.target, self.machine.config.stall_timeout)
            self.require_alive("on its first requests")
            self.check_resolved()
        for number, check in enumerate(self.checks(self.trial["gates"])[done:], done):
            if number > done and self.machine.clock.monotonic() > self.pause_at:
                self.change.cursor["checks"], self.paused = number, True
                return
            gate = check()
            self.result["gates"].append(scrub_record({key: gate[key] for key in ("gate", "status", "msg")}))
            self.judge(gate, "")

    def checks(self, gates: dict[str, dict[str, object]]) -> Sequence[Check]:
        direct = {name: {**options, "stages": ["direct"]} for name, options in gates.items()}
        member = Member(
            release=self.release.id, aliases=[self.release.service], gates=direct, resolved={}, state="started"
        )
        return prove.gates(self.machine, self.release, member, "direct", ())

    def judge(self, gate: GateResult, when: str) -> None:
        self.require_alive(f"during the {gate['gate']} gate{when}")
        if prove.blocks(gate):
            raise HearthError(f"It failed the {gate['gate']} gate{when}: {gate['msg']}")
        self.lines += [gate["msg"]] if gate["status"] != "not_applicable" else []

    def check_resolved(self) -> None:
        values = self.result["resolved"] = self.machine.engines.resolved(self.release)
        findings = compare(self.release.args, values, None, self.trial["required"])
        self.result["notes"] = [each["message"] for each in findings]
        self.lines += [f"Note: {text}" for text in self.result["notes"]]
        if errors := [each["message"] for each in findings if each["level"] == "error"]:
            raise HearthError(f"It did not resolve as required: {' '.join(errors)}")

    def measure(self) -> None:
        for callers in self.load["concurrency"]:
            rounds = self.result["rounds"].setdefault(str(callers), [])
            while not figures.is_enough(rounds, self.load["repeats"]):
                if self.machine.clock.monotonic() > self.pause_at:
                    self.paused = True
                    return
                if not rounds:  # a batch of this size may compile kernels
                    self.round(callers, warming=True)
                rounds.append(self.round(callers))
                errors = f", {rounds[-1]['errors']} errors: {rounds[-1]['error']}" if rounds[-1]["errors"] else ""
                self.lines.append(f"{callers} at once: {figures.throughput(rounds[-1]):,.1f} tok/s{errors}")

    def round(self, callers: int, warming: bool = False) -> Round:
        """The flush empties the prefix cache, and makes the engine count its accept length anew."""
        load = self.load.copy()
        if warming:
            load.update({"requests": 1, "output_tokens": min(WARM_UP_TOKENS, load["output_tokens"])})
        self.machine.engines.becomes_idle(self.release)
        measured = self.machine.engines.load(self.target, load, callers)
        self.require_alive(f"under load, at a concurrency of {callers}")
        if measured["errors"] == measured["requests"]:
            raise HearthError(f"It answered no request at a concurrency of {callers}: {measured['error']}")
        return measured

    def check(self) -> None:
        for check in self.checks({name: each for name, each in self.trial["gates"].items() if name == "health"}):
            self.judge(check(), " after its load")


def discard(machine: Machine, release: StoredRelease) -> None:
    """Keeps only the compiled kernels."""
    if machine.servers.inspect(release).state not in ("stopped", "missing"):
        lifecycle.stop(machine, release, kill=True)
    with suppress(OSError):
        for disk_tier in release.caches[1:]:
            machine.disk.remove(Path(disk_tier))
        remove_release(machine, release.id)
        machine.servers.reload()
