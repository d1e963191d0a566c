"""Generations as text for a person."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.release import AdoptedServer, Identity, Named
from ..generation.ledger import Ledger
from ..generation.state import Generation, Member, started
from ..release.difference import UNSEEN, differences, line, readable, settings


def as_text(generation: Generation, releases: Mapping[str, Named], before: Generation | None = None) -> str:
    """One line for each thing that can differ, for --diff. `before` is the one that it is shown against."""
    text = ""
    for name, member in sorted(generation["services"].items()):
        text += f"{name}:\n"
        text += f"  release: {member['release']}\n"
        text += f"  state: {member['state']}\n"
        text += f"  aliases: {', '.join(member['aliases'])}\n"
        earlier = (before or generation)["services"].get(name, member)
        own = settings(releases.get(member["release"]))
        other = settings(releases.get(earlier["release"]))
        for what, value in readable(own, other).items():
            text += f"  {line(what, value)}\n"
        gates = [gate for gate, options in member["gates"].items() if not options.get("skip")]
        text += f"  gates: {', '.join(gates) or 'none'}\n"
    return text


def changes(ledger: Ledger, before: Generation, after: Generation) -> dict[str, list[str]]:
    """For each service that differs between two generations, how."""
    old, new = before["services"], after["services"]
    found = {}
    for name in sorted({*old, *new}):
        if name not in old:
            found[name] = ["added"]
        elif name not in new:
            found[name] = ["retired"]
        elif old[name] != new[name]:
            then = ledger.page(before).services[name]
            now = ledger.page(after).services[name]
            found[name] = now.since(then) + changes_beside_the_release(old[name], new[name])
    return found


def changes_beside_the_release(old: Member, new: Member) -> list[str]:
    before = {"state:": old["state"], "aliases:": ", ".join(old["aliases"])}
    after = {"state:": new["state"], "aliases:": ", ".join(new["aliases"])}
    found = list(map(str, differences(before, after)))
    gates = {**old["gates"], **new["gates"]}
    edited = [gate for gate in gates if old["gates"].get(gate) != new["gates"].get(gate)]
    if edited:
        found.append(f"other options for the gates {', '.join(edited)}")
    if old["resolved"] != new["resolved"]:
        found.append("other required values")
    return found


def restart_notices(current: Generation, target: Generation, releases: Mapping[str, Named]) -> list[str]:
    """Each running service that gets a new engine, and why. The cause may be a recipe, which no inventory shows."""
    notices, running = [], started(current)
    for name, member in sorted(started(target).items()):
        if name not in running or running[name]["release"] == member["release"]:
            continue
        old = releases.get(running[name]["release"])
        new = releases[member["release"]]
        found = differences(settings(old), settings(new))
        causes = [f"loses {line(each.what, each.before)}" for each in found if each.before is not None]
        causes += [f"gains {line(each.what, each.after)}" for each in found if each.after is not None]
        if isinstance(old, AdoptedServer):
            causes = ["replaces the adopted server"]
        why = "; ".join(causes) or f"has {UNSEEN}"
        source = f" (recipe {new.recipe})" if isinstance(new, Identity) and new.recipe else ""
        notices.append(f"RESTART: {name}{source} gets a new engine, since it {why}.")
    return notices
