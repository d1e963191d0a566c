"""Which aliases a plan takes down: for how long, by what earlier starts have shown, or for good."""

from __future__ import annotations

from ..change.planning import Plan, Snapshot
from ..change.retries import load_trouble
from ..generation.state import Generation, routes_of
from . import standby as notices
from .progress import last_start


def outage_lengths(snapshot: Snapshot, plan: Plan, leaving: Generation) -> dict[str, str]:
    """For each alias that would be down, a clause that says how long that is likely to last."""
    found, sleeps = {}, [(step.release or "", step.rest) for step in plan.steps if step.action == "sleep"]
    woken = {step.release for step in plan.steps if step.action == "wake"}
    for alias, starts in plan.outages.items():
        falling = [(name, rest) for name, rest in sleeps if rest and rest["successor"] in starts]
        sleep = sum(notices.sleep_seconds(snapshot.machine, name, rest) for name, rest in falling)
        loads = [last_start(snapshot.machine, snapshot.releases[name], leaving) for name in starts if name not in woken]
        length = "for an unknown time" if None in loads else f"for about {sleep + sum(filter(None, loads)):.0f} s"
        length += f" (of which {sleep:.0f} s to put the old release to sleep)" if sleep else ""
        if waking := ", ".join(name for name in starts if name in woken):
            length = f"{length}, and while {waking} wakes" if loads or sleep else f"only while {waking} wakes"
        found[alias] = f"{alias} will be down {length}"
    return found


def live_aliases(snapshot: Snapshot, committed: Generation) -> dict[str, str]:
    """The release behind each alias that answers, or that will once its engine has loaded again."""
    trouble, live = load_trouble(snapshot.machine), {}
    for alias, owner in routes_of(committed).items():
        if owner and not (trouble and owner in trouble.failed):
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
