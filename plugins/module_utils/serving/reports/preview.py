"""What a rollback would change for callers, for its dry run."""

from __future__ import annotations

from ...model.protocol import Diff
from ...proof.evidence.attempt import speed_words
from ..change.lease import load_change
from ..change.planning import Plan
from ..change.snapshot import Snapshot
from ..generation.ledger import Ledger
from ..generation.state import Generation, load_state
from .generations import as_text, changes
from .outage import endings, outage_lengths
from .overview import live_generation


def preview(snapshot: Snapshot, plan: Plan, target: Generation) -> tuple[list[str], Diff]:
    """Lines on what differs and what goes down, and the two generations for --diff."""
    machine = snapshot.machine
    state = load_state(machine)
    live = live_generation(state, load_change(machine))
    ledger = Ledger(machine, state, snapshot.releases)
    lines = []
    for name, differences in changes(ledger, live, target).items():
        lines.append(f"CHANGE to {name}:")
        for difference in differences:
            lines.append(f"  {difference}")
        now = ledger.page(live).services.get(name)
        then = ledger.page(target).services.get(name)
        if then and now and then.speed and now.speed and then.speed != now.speed:
            lines.append(f"  speed now:  {speed_words(now.speed)}")
            lines.append(f"  speed then: {speed_words(then.speed)}")
    down = {**outage_lengths(snapshot, plan, live), **endings(snapshot, live, target)}
    for text in down.values():
        lines.append(f"OUTAGE: {text}.")
    if not down and not plan.idle:
        lines.append("No alias that works now goes down.")
    diff = Diff(
        before_header=f"generation {live['number']}",
        before=as_text(live, snapshot.releases),
        after_header=f"generation {target['number']}",
        after=as_text(target, snapshot.releases, live),
    )
    return lines, diff
