"""What each generation is, and what going back to it would take. Reads only."""

from __future__ import annotations

import time

from ...model.past import Author
from ...model.status import GenerationStatus, ServiceStatus, WayBack
from ...proof.evidence.attempt import speed_words
from ...serving.change.snapshot import Snapshot
from ...serving.change.start_checks import why_unstartable
from ...serving.generation import history
from ...serving.generation.ledger import Entry, Ledger
from ...serving.generation.state import Generation, Member, State, started
from ...serving.release.store import observed
from ...serving.reports.generations import changes as changes_between

SHOWN = 12


def generations(snapshot: Snapshot, state: State) -> list[GenerationStatus]:
    """Each generation, as hearth_status has it."""
    ledger = Ledger(snapshot.machine, state, snapshot.releases)
    found: list[GenerationStatus] = []
    for each in state.generations:
        parent = state.generation(each["parent"])
        changes = changes_between(ledger, parent, each) if parent and parent["number"] else {}
        entries = ledger.page(each).services
        found.append(
            {
                "number": each["number"],
                "parent": each["parent"],
                "run": each["run"],
                "kind": each["kind"],
                "time": each["time"],
                "made_by": each.get("made_by"),
                "releases": {name: member["release"] for name, member in each["services"].items()},
                "services": {name: _service(entries[name], member) for name, member in each["services"].items()},
                "changes": changes,
                "way_back": _way_back(snapshot, each),
            }
        )
    return found


def _service(entry: Entry, member: Member) -> ServiceStatus:
    return {
        "model": entry.settings.get("model:") or entry.model,
        "engine": entry.engine,
        "state": member["state"],
        "speed": entry.speed,
        "accepted": entry.accepted,
        "notes": entry.notes,
        "since": entry.generation,
    }


def _way_back(snapshot: Snapshot, generation: Generation) -> WayBack:
    machine, members = snapshot.machine, started(generation)
    if problems := why_unstartable(machine, members, snapshot.releases):
        return {"how": "impossible", "seconds": None, "problems": problems}
    releases = [member["release"] for member in members.values()]
    cold = [name for name in releases if snapshot.state_of(name) not in ("running", "standby")]
    loads = [observed(machine, name).get("start_seconds") for name in cold]
    seconds = max(filter(None, loads), default=None) if all(loads) else None
    return {"how": "cold" if cold else "warm", "seconds": seconds, "problems": []}


def lines(found: list[GenerationStatus], state: State) -> list[str]:
    """The generations for a person. The oldest is first, so that the ones that matter are nearest to the prompt."""
    before = history.previous(state, state.current)
    roles = {before["number"] if before else None: "previous", state.rolled_back_from: "rolled back"}
    roles[state.committed] = "committed"
    real = [each for each in found if each["number"]]
    shown = [each for each in real if each in real[-SHOWN:] or each["number"] in roles]
    told = ["Generations:" if len(shown) == len(real) else f"Generations ({len(shown)} of {len(real)}):"]
    for each in shown:
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(each["time"]))
        told.append(f"  {each['number']:>3}  {roles.get(each['number'], ''):<11}  {when}  {each['run']}")
        details = [*_author(each["made_by"]), *_details(each, each["number"] == state.committed)]
        told += [f"       {line}" for line in details]
    hint = "To see what going back would do: rollback.yml --check --diff -e promote_rollback_to=N"
    return [*told, hint] if len(real) > 1 else told


def _author(made_by: Author | None) -> list[str]:
    if made_by is None:
        return []
    text = f"by {made_by['who']}"
    if made_by["commit"]:
        commit, dash, dirty = made_by["commit"].partition("-")
        text += f", from commit {commit[:12]}{dash}{dirty}"
    if made_by["reason"]:
        text += f": {made_by['reason']}"
    return [text]


def _details(generation: GenerationStatus, committed: bool) -> list[str]:
    told, changes = [], generation["changes"]
    for name in sorted({*generation["services"], *changes}):
        service = generation["services"].get(name)
        if service is None:
            told.append(f"{name}: retired")
            continue
        what = " on ".join(filter(None, (_short(service["model"]), service["engine"]))) or "no longer known"
        stopped = ", stopped" if service["state"] != "started" else ""
        told.append(f"{name}: {what}{stopped} ({generation['releases'][name]})")
        if changes.get(name):
            told += [f"  since generation {generation['parent']}:", *(f"    {each}" for each in changes[name])]
        if service["speed"]:
            accepted = f"; a fall was accepted: {service['accepted']}" if service["accepted"] else ""
            told.append(f"  speed: {speed_words(service['speed'])}{accepted}")
        if committed or service["since"] == generation["number"]:
            told += [f"  note: {note}" for note in service["notes"]]
    return (told or ["serves nothing"]) + ([] if committed else [_how_back(generation["way_back"])])


def _short(model: str) -> str:
    name, at, commit = model.rpartition("@")
    return f"{name}@{commit[:8]}" if at else model


def _how_back(way: WayBack) -> str:
    if way["problems"]:
        return f"Cannot be returned to: {'; '.join(text.rstrip('.') for text in way['problems'])}."
    if way["how"] == "warm":
        return "Can be returned to warm: nothing has to load."
    return "Can be returned to cold" + (f": its last start took {way['seconds']:.0f} s." if way["seconds"] else ".")
