"""What a rollback would change for callers, for its dry run."""

from __future__ import annotations

from ...model.protocol import Diff
from ...proof.evidence.attempt import speed_words
from ..change.lease import load_change
from ..change.planning import Plan, Snapshot
from ..generation.ledger import Ledger
from ..generation.state import Generation, load_state
from . import generations as describe
from .outage import endings, outage_lengths
from .overview import live_generation


def preview(snapshot: Snapshot, plan: Plan, target: Generation) -> tuple[list[str], Diff]:
    machine, state = snapshot.machine, load_state(snapshot.machine)
    live, ledger = live_generation(state, load_change(machine)), Ledger(machine, state, snapshot.releases)
    lines = []
    for name, changes in describe.changes(ledger, live, target).items():
        lines += [f"CHANGE to {name}:", *(f"  {each}" for each in changes)]
        then, now = (ledger.page(each).services.get(name) for each in (target, live))
        if then and now and then.speed and now.speed and then.speed != now.speed:
            lines += [f"  speed now:  {speed_words(now.speed)}", f"  speed then: {speed_words(then.speed)}"]
    down = {**outage_lengths(snapshot, plan, live), **endings(snapshot, live, target)}
    outages = [f"OUTAGE: {text}." for text in down.values()]
    lines += outages or ([] if plan.idle else ["No alias that works now goes down."])
    before, after = describe.as_text(live, snapshot.releases), describe.as_text(target, snapshot.releases, live)
    names = [f"generation {each['number']}" for each in (live, target)]
    return lines, Diff(before_header=names[0], before=before, after_header=names[1], after=after)
