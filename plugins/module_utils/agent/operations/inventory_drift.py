"""How a host differs from what the inventory asks of it. Reads only, and says nothing that was made from a key."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import Caller, CompareInventory, Inventory
from ...provision.driver import api as driver
from ...provision.router import api as router
from ...provision.router.converge import KEYS
from ...provision.router.keys import key_changes
from ...provision.router.places import Places
from ...provision.router.settings import parse
from ...serving.change.lease import pending_change
from ...serving.generation.state import load_state
from ...serving.opening.proposal import Proposal
from ...serving.release.difference import UNSEEN, differences, settings
from ...serving.reports.generations import changes_beside_the_release
from ...serving.reports.overview import live_generation
from ..machine.config import load_config


def compare_inventory(machine: Machine, caller: Caller, request: CompareInventory) -> list[str]:
    inventory = request.inventory
    found = _of_the_router(machine, inventory) + _of_the_guard(machine)
    pending = pending_change(machine)
    try:
        proposal = Proposal(machine, caller.run, inventory, machine.cards.facts(probe=False, holders=False), pending)
    except HearthError as error:
        return [*found, f"its services cannot be compared with the inventory's: {str(error).rstrip('.')}"]
    on_cards = any(service["device"] == "cuda" for service in inventory["wanted"]["services"])
    if on_cards and driver.is_to_be_replaced(inventory["settings"]["nvidia_driver"], proposal.facts):
        found.append("its NVIDIA driver is not the one that the inventory asks for")
    for finding in proposal.binding.findings:
        if finding["level"] == "error":
            return [*found, f"its services cannot be compared with the inventory's: {finding['message'].rstrip('.')}"]
    return found + _of_the_services(proposal)


def _of_the_router(machine: Machine, inventory: Inventory) -> list[str]:
    asked = inventory["settings"]["router"]
    keys = key_changes(Places.of(machine.layout), parse(asked))
    found = []
    if keys:
        found.append(f"it has other keys than the inventory. site.yml would do this: {' '.join(keys).rstrip('.')}")
    try:
        changes = router.converge(machine.layout, asked, check_mode=True)["changes"]
    except HearthError as error:
        return [*found, f"its router differs from the inventory: {str(error).rstrip('.')}"]
    others = [change for change in changes if not (keys and change == KEYS)]
    if others:
        found.append(f"its router differs from the inventory. site.yml would {', '.join(others)}")
    return found


def _of_the_guard(machine: Machine) -> list[str]:
    stored, asked = load_config().to_dict(), machine.config.to_dict()
    names = []
    for name in asked:
        if stored[name] != asked[name]:
            names.append("preflight_ignore" if name == "ignore" else f"sglang_service_{name}")
    return [f"it has other values than the inventory for {', '.join(names)}"] if names else []


def _of_the_services(proposal: Proposal) -> list[str]:
    machine, releases = proposal.machine, proposal.snapshot.releases
    live = live_generation(load_state(machine), pending_change(machine))["services"]
    wanted = proposal.target["services"]
    found = [f"the inventory has the service {name}, and the host does not" for name in wanted if name not in live]
    for name, member in live.items():
        if name not in wanted:
            found.append(f"the inventory does not have the service {name}")
        elif member != wanted[name]:
            changes = changes_beside_the_release(member, wanted[name])
            if member["release"] != wanted[name]["release"]:
                old, new = (settings(releases.get(each["release"])) for each in (member, wanted[name]))
                changes += [str(each) for each in differences(old, new)] or [UNSEEN]
            found.append(f"{name} differs from the inventory (host -> inventory): {'; '.join(changes)}")
    return found
