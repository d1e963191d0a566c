"""Generations as text for a person."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.release import AdoptedServer, Identity, Named
from ..generation.ledger import Ledger
from ..generation.state import Generation, started
from ..release.difference import UNSEEN, differences, line, readable, settings


def as_text(generation: Generation, releases: Mapping[str, Named], before: Generation | None = None) -> str:
    """One line for each thing that can differ, for --diff. `before` is the one that it is shown against."""
    lines = []
    for name, member in sorted(generation["services"].items()):
        lines += [f"{name}:", f"  release: {member['release']}", f"  state: {member['state']}"]
        lines.append(f"  aliases: {', '.join(member['aliases'])}")
        earlier = (before or generation)["services"].get(name, member)
        own, other = (settings(releases.get(each["release"])) for each in (member, earlier))
        lines += [f"  {line(*each)}" for each in readable(own, other).items()]
        gates = [gate for gate, options in member["gates"].items() if not options.get("skip")]
        lines.append(f"  gates: {', '.join(gates) or 'none'}")
    return "".join(f"{each}\n" for each in lines)


def changes(ledger: Ledger, before: Generation, after: Generation) -> dict[str, list[str]]:
    """For each service that differs between two generations, how."""
    found, old, new = {}, before["services"], after["services"]
    for name in sorted({*old, *new}):
        if name not in old or name not in new:
            found[name] = ["added" if name in new else "retired"]
        elif old[name] != new[name]:
            found[name] = ledger.page(after).services[name].since(ledger.page(before).services[name])
            roles = [{"state:": it["state"], "aliases:": ", ".join(it["aliases"])} for it in (old[name], new[name])]
            found[name] += map(str, differences(*roles))
            gates = [each[name]["gates"] for each in (old, new)]
            if edited := [gate for gate in {**gates[0], **gates[1]} if gates[0].get(gate) != gates[1].get(gate)]:
                found[name].append(f"other options for the gates {', '.join(edited)}")
            found[name] += ["other required values"] if old[name]["resolved"] != new[name]["resolved"] else []
    return found


def restart_notices(current: Generation, target: Generation, releases: Mapping[str, Named]) -> list[str]:
    """Each running service that gets a new engine, and why. The cause may be a recipe, which no inventory shows."""
    notices, running = [], started(current)
    for name, member in sorted(started(target).items()):
        if name not in running or running[name]["release"] == member["release"]:
            continue
        old, new = releases.get(running[name]["release"]), releases[member["release"]]
        found = differences(settings(old), settings(new))
        causes = [f"loses {line(each.what, each.before)}" for each in found if each.before is not None]
        causes += [f"gains {line(each.what, each.after)}" for each in found if each.after is not None]
        if isinstance(old, AdoptedServer):
            causes = ["replaces the adopted server"]
        why = "; ".join(causes) or f"has {UNSEEN}"
        source = f" (recipe {new.recipe})" if isinstance(new, Identity) and new.recipe else ""
        notices.append(f"RESTART: {name}{source} gets a new engine, since it {why}.")
    return notices
