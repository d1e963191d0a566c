"""What the metrics say of the live generation: its aliases, and the last result of each of its gates.

A result belongs to the release that it judged, so a candidate's never shows for the release that it did not replace.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TypedDict

from ...base.records import read_dispensable
from ...model.attempt import ServiceEvidence
from ...model.machine import Machine
from ...sglang.hicache import allocation
from ..generation.state import Generation, routes_of, started
from ..release.store import load_releases

ALIVE = "alive"
_UNDECLARED = (ALIVE, allocation.NAME)  # checks that no service lists among its gates


class _Result(TypedDict):
    service: str
    release: str
    gate: str
    passed: bool  # at every stage
    blocking: bool
    time: float


def publish(
    machine: Machine, live: Generation, judged: Sequence[ServiceEvidence] = (), dead: Collection[str] = ()
) -> None:
    """Keep the results in `judged`, and give the router those of `live`. `dead` names services found not running."""
    path, members = machine.layout.state / "last-gates.json", started(live)
    stored = read_dispensable(machine.disk, path) or {}
    releases = load_releases(machine)
    last: dict[str, _Result] = {}
    for row in stored.get("gates", {}).values():
        if row["service"] in members:  # 0.2.0 kept results by service
            row.setdefault("release", members[row["service"]]["release"])
            row.setdefault("blocking", True)
        if row.get("release") in releases:
            last[f"{row['release']} {row['gate']}"] = row
    for service in judged:
        _note(last, service, service["name"] in dead, machine.clock.time())

    shown = []
    for result in last.values():
        member = members.get(result["service"])
        if member and member["release"] == result["release"] and result["gate"] in (*member["gates"], *_UNDECLARED):
            shown.append(result)
    aliases = [alias for alias, owner in routes_of(live).items() if owner]
    with suppress(OSError):
        machine.router.write_metrics(machine.layout, {"generation": live["number"], "aliases": aliases, "gates": shown})
        machine.disk.write_record(path, {"gates": last})


def _note(last: dict[str, _Result], service: ServiceEvidence, is_dead: bool, now: float) -> None:
    """Replace the results of the gates that ran. One that was left out this time has none."""
    verdicts = []
    for gate in service["gates"]:
        last.pop(f"{service['release']} {gate['gate']}", None)
        last.pop(f"{service['release']} {ALIVE}", None)
        if gate["status"] in ("passed", "failed"):
            verdicts.append((gate["gate"], gate["passed"], gate["blocking"]))
    if is_dead:
        verdicts.append((ALIVE, False, True))
    for name, passed, blocking in verdicts:
        result = _Result(
            service=service["name"], release=service["release"], gate=name, passed=True, blocking=blocking, time=now
        )
        last.setdefault(f"{service['release']} {name}", result)["passed"] &= passed
