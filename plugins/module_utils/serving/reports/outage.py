"""Which aliases a plan takes down: for how long, by what earlier starts have shown, or for good."""

from __future__ import annotations

from ...model.plan import releases_with
from ..change.planning import Plan
from ..change.retries import load_retry
from ..change.snapshot import Snapshot
from ..generation.state import Generation, routes_of
from ..release.store import slowest_start
from .progress import last_start
from .standby import sleep_seconds

SHORTEST_COMPILE = 30  # seconds. Starts that differ by less say nothing of how long compiling takes.


def outage_lengths(snapshot: Snapshot, plan: Plan, leaving: Generation) -> dict[str, str]:
    """For each alias that would be down, a clause that says how long that is likely to last."""
    found = {}
    for alias, starts in plan.outages.items():
        found[alias] = f"{alias} will be down {_length(snapshot, plan, leaving, starts)}"
    return found


def interruptions(snapshot: Snapshot, plan: Plan, leaving: Generation) -> dict[str, str]:
    """The lengths of a promotion's outages, which last until the gates have passed."""
    lengths = outage_lengths(snapshot, plan, leaving)
    return {alias: f"{text}, plus its gates" for alias, text in lengths.items()}


def _length(snapshot: Snapshot, plan: Plan, leaving: Generation, starts: list[str]) -> str:
    """How long it takes to make room for these releases, and to start or wake them."""
    machine = snapshot.machine
    sleep = 0.0
    for step in plan.steps:
        if step.action == "sleep" and step.release and step.rest and step.rest["successor"] in starts:
            sleep += sleep_seconds(machine, step.release, step.rest)
    woken = releases_with(plan.steps, "wake")
    waking, loads = [], []
    compiling: list[float] = []
    for name in starts:
        if name in woken:
            waking.append(name)
        else:
            loads.append(last_start(machine, snapshot.releases[name], leaving))
            if snapshot.releases[name].gpus and not slowest_start(machine, name):
                compiling.append(_slowest_of_service(snapshot, name) - (loads[-1] or 0))
    if waking and not loads and not sleep:
        return f"only while {', '.join(waking)} wakes"
    length = "for an unknown time"
    if None not in loads:
        length = f"for about {sleep + sum(filter(None, loads)):.0f} s"
    if sleep:
        length += f" (of which {sleep:.0f} s to put the old release to sleep)"
    if compiling and None not in loads:
        more = f"about {sum(compiling):.0f} s" if sum(compiling) >= SHORTEST_COMPILE else "some minutes"
        length += f", or {more} longer if it needs new kernels"
    if waking:
        length += f", and while {', '.join(waking)} wakes"
    return length


def _slowest_of_service(snapshot: Snapshot, name: str) -> float:
    service = snapshot.releases[name].service
    kin = [each.id for each in snapshot.stored.values() if each.service == service]
    return max((slowest_start(snapshot.machine, each) for each in kin), default=0)


def live_aliases(snapshot: Snapshot, committed: Generation) -> dict[str, str]:
    """The release behind each alias that answers, or that will once its engine has loaded again."""
    retry, live = load_retry(snapshot.machine), {}
    for alias, owner in routes_of(committed).items():
        if owner and not (retry and owner in retry.failed):
            live[alias] = owner
    for alias, owner in snapshot.routes.items():
        if owner:
            live[alias] = owner
    loaded = {release.id for release in snapshot.occupying}
    return {alias: owner for alias, owner in sorted(live.items()) if owner in loaded}


def endings(snapshot: Snapshot, committed: Generation, target: Generation) -> dict[str, str]:
    """For each live alias that nothing would answer in the target, a clause that says so."""
    found, owners = {}, routes_of(target)
    for alias in live_aliases(snapshot, committed):
        if alias not in owners:
            found[alias] = f"{alias} will no longer be served"
        elif owners[alias] is None:
            found[alias] = f"{alias} will be down for as long as its service is parked"
    return found
