"""Run the parts of `make check` or `make test` side by side, keep their logs, and add up the results.

python -m tools.suite test molecule/smoke integration
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from . import checkout, sanity
from .checkout import ROOT

LOGS = ROOT / "tests/output"
SHOWN_LINES, SHOWN_NAMES = 150, 5
# These spend most of their time on leases, timeouts and throttled downloads, so they get a lane of their own.
MOSTLY_WAITING = ("molecule/recovery", "integration/faults", "integration/router", "integration/simulation")
# These only compute and have no timeouts inside, so one of them can live on the CPU time that the others leave.
PATIENT = ("sanity", "simulation", "ansible-lint", "mypy")
# `make test` leaves this to `make test-all`, like the tests marked long.
LONG = ("molecule/driver",)
# These start first, so that no lane ends alone.
LONGEST = (
    *("molecule/real", "molecule/fleet", "integration/site", "molecule/default", "molecule/driver"),
    *("unit", "integration/build", "molecule/promotion", "integration/roles", "integration/cuda", "integration/gates"),
)
PYTEST_SUMMARY = re.compile(r"^=* ?(\d+ \w+(?:, \d+ \w+)*) in [\d.]+s", re.MULTILINE)
PYTEST_FAILURE = re.compile(r"^(?:FAILED|ERROR) \S+::.{,400}", re.MULTILINE)
Lane = Literal["busy", "waiting", "spare"]


@dataclass(frozen=True)
class Part:
    name: str
    argv: Sequence[str]
    seconds: float = 1800  # after which the part is taken to hang, and has failed
    shares_loopback: bool = False  # it has an online host, whose ports are this machine's: one such part at a time
    undo: Sequence[str] = ()  # run if the part is cut short

    @property
    def lanes(self) -> tuple[Lane, ...]:
        """Those that it may take, the best first."""
        if self.name in MOSTLY_WAITING:
            return ("waiting",)
        return ("busy", "spare") if self.name in PATIENT else ("busy", "waiting")


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    ok: bool
    passed: int
    failed: int
    skipped: int
    log: Path


def check_parts() -> list[Part]:
    return [
        Part("ansible-lint", ["ansible-lint", "--offline", "--nocolor"]),
        Part("unit", ["pytest", "-q", "tests/unit"]),
        Part("mypy", ["mypy"]),
        Part("layers", ["lint-imports", "--no-cache", "--no-logo"]),
        Part("ruff/check", ["ruff", "check", "."]),
        Part("ruff/format", ["ruff", "format", "--diff", "."]),
    ]


def sanity_parts() -> list[Part]:
    return [Part(f"sanity/{name}", [sys.executable, "-m", "tools.sanity", name]) for name in sanity.CORES]


def test_parts() -> list[Part]:
    return [part for part in all_parts() if part.name not in LONG]


def all_parts() -> list[Part]:
    """In the order in which they start."""
    top = ROOT / "tests/integration"
    subjects = sorted({path.relative_to(top).parts[0] for path in top.rglob("test_*.py")})
    parts = [
        *(_scenario(path) for path in sorted(ROOT.glob("molecule/*/molecule.yml"))),
        *(Part(f"integration/{name}", ["pytest", "-q", f"tests/integration/{name}"]) for name in subjects),
        Part("sanity", [sys.executable, "-m", "tools.sanity", "--quick", "oldest"]),
        Part("simulation", [sys.executable, "-m", "tests.simulation", "--seed=1", "--sequences=500", "--jobs=1"]),
        *check_parts(),
    ]
    return sorted(parts, key=lambda part: (*LONGEST, part.name).index(part.name))


def _scenario(path: Path) -> Part:
    name = path.parent.name
    online = any(platform.get("network") == "online" for platform in yaml.safe_load(path.read_text())["platforms"])
    test, destroy = (["molecule", verb, "--scenario-name", name] for verb in ("test", "destroy"))
    return Part(f"molecule/{name}", test, 2700 if online else Part.seconds, online, destroy)


def select(parts: list[Part], names: Sequence[str]) -> list[Part]:
    """The parts with one of these names, or below one (`molecule` is every scenario)."""

    def matches(part: Part, name: str) -> bool:
        return f"{part.name}/".startswith(f"{name.rstrip('/')}/")

    for name in names:
        if not any(matches(part, name) for part in parts):
            raise SystemExit(f"No part is called {name}. There are: {', '.join(part.name for part in parts)}")
    return [part for part in parts if not names or any(matches(part, name) for name in names)]


def tally(text: str, ok: bool) -> tuple[int, int, int]:
    """Passed, failed and skipped: pytest's counts where it ran, else the part as one test. The exit status rules."""
    counts: dict[str, int] = {}
    for summary in PYTEST_SUMMARY.findall(text):
        for number, word in re.findall(r"(\d+) (\w+)", summary):
            counts[word] = counts.get(word, 0) + int(number)
    failed = sum(counts.get(word, 0) for word in ("failed", "error", "errors"))
    skipped = sum(counts.get(word, 0) for word in ("skipped", "deselected"))
    return counts.get("passed", int(ok and not counts)), 0 if ok else max(failed, 1), skipped


class Running:
    def __init__(self, part: Part, lane: Lane, logs: Path) -> None:
        self.part, self.lane = part, lane
        self.log = logs / f"{part.name.replace('/', '-')}.log"
        self.log.write_text(f"$ {' '.join(part.argv)}\n")
        self.started = time.monotonic()
        self.deadline = self.started + part.seconds
        self.process = self._spawn(part.argv)
        if lane == "spare":
            self._give_way()

    def _give_way(self) -> None:
        """Linux then takes its core for an idle one. Where it shares the CPU by session, the session must yield too."""
        with contextlib.suppress(OSError, AttributeError):
            os.sched_setscheduler(self.process.pid, os.SCHED_IDLE, os.sched_param(0))
            Path(f"/proc/{self.process.pid}/autogroup").write_text("19")

    def _spawn(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        with open(self.log, "ab") as log:
            return subprocess.Popen(
                argv,
                cwd=ROOT,
                env={**checkout.environment(), "NO_COLOR": "1", "ANSIBLE_FORCE_COLOR": "0"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self) -> None:
        """Interrupt first, so that fixtures remove their hosts."""
        for number in (signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, number)
                self.process.wait(20)
        if self.part.undo:
            self._spawn(self.part.undo).wait()

    def result(self) -> Result | None:
        seconds = time.monotonic() - self.started
        status = self.process.poll()
        if status is None:
            if time.monotonic() < self.deadline:
                return None
            self.stop()
            with open(self.log, "a") as log:
                print(f"Stopped at its limit of {self.part.seconds:g} s.", file=log)
        counts = tally(self.log.read_text(errors="replace"), status == 0)
        return Result(self.part.name, seconds, status == 0, *counts, self.log)


def run(parts: list[Part], lanes: int, logs: Path) -> list[Result]:
    logs.mkdir(parents=True, exist_ok=True)
    waiting = list(parts)
    running: list[Running] = []
    results = []
    try:
        while waiting or running:
            for part in list(waiting):
                blocked = part.shares_loopback and any(other.part.shares_loopback for other in running)
                taken = [other.lane for other in running]
                if part.name not in MOSTLY_WAITING and any(other.name in MOSTLY_WAITING + PATIENT for other in waiting):
                    taken.append("waiting")  # a third busy part only once nothing else fills the gaps
                free = [lane for lane in part.lanes if taken.count(lane) < (lanes if lane == "busy" else 1)]
                if free and not blocked:
                    waiting.remove(part)
                    running.append(Running(part, free[0], logs))
            time.sleep(0.1)
            for job in list(running):
                if job.lane == "spare" and len(running) > 1:  # its limit counts once it has the machine
                    job.deadline = time.monotonic() + job.part.seconds
                if result := job.result():
                    running.remove(job)
                    results.append(result)
                    print(f"{'ok' if result.ok else 'FAILED':7}{result.name} ({result.seconds:.0f} s)", flush=True)
    finally:
        for job in running:
            job.stop()
    return results


def report(results: list[Result], seconds: float) -> str:
    """The tests that failed are named again at the end, since a CI system may keep no more than that."""
    lines, names = [], []
    for result in results:
        if not result.ok:
            text = result.log.read_text(errors="replace")
            lines += ["", f"---- {result.name} failed; the end of {result.log} ----", *text.splitlines()[-SHOWN_LINES:]]
            names += PYTEST_FAILURE.findall(text)[:SHOWN_NAMES]
    lines += ["", f"{'part':32}{'seconds':>8}{'passed':>8}{'failed':>8}"]
    for result in sorted(results, key=lambda result: result.name):
        lines.append(f"{result.name:32}{result.seconds:8.0f}{result.passed:8}{result.failed:8}")
    passed, failed, skipped = (sum(getattr(r, count) for r in results) for count in ("passed", "failed", "skipped"))
    total = f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else "")
    return "\n".join([*lines, f"{'all, by the clock':32}{seconds:8.0f}", "", *names, total])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.suite", description=__doc__)
    suites: dict[str, Callable[[], list[Part]]] = {
        "check": check_parts,
        "test": test_parts,
        "all": all_parts,
        "sanity": sanity_parts,
    }
    parser.add_argument("suite", choices=list(suites))
    parser.add_argument("parts", nargs="*", help="run only these")
    parser.add_argument("--lanes", type=int, default=2, help="how many busy parts run at once")
    args = parser.parse_args()
    parts = select(suites[args.suite](), args.parts)
    print(f"Running {len(parts)} parts, {args.lanes} busy ones at a time. Logs: {LOGS.relative_to(ROOT)}/", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    try:
        results = run(parts, max(args.lanes, 1), LOGS)
    except KeyboardInterrupt:
        return 130
    finally:
        checkout.hand_back(LOGS, *ROOT.glob(".*_cache"), ROOT / ".ansible", ROOT / ".hypothesis")
    print(report(results, time.monotonic() - started))
    return 0 if all(result.ok for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
