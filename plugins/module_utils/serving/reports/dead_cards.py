"""The cards of started services that the driver has lost, or shows as faulty."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.gpus import GpuFacts
from ...model.release import Named
from ...model.status import DeadCard
from ...provision.gpu.diagnosis import KERNEL_LOG
from ..generation.state import Generation, started

# For any other reason that it shows no card, the driver is at fault, and says nothing about the cards.
_OF_CARDS = (None, "gpu_lost", "hung", "no_devices", "no_gpu")


def cards_in_use(generation: Generation, releases: Mapping[str, Named]) -> dict[str, list[str]]:
    """The started services on each card, by its UUID."""
    users: dict[str, list[str]] = {}
    for name, member in sorted(started(generation).items()):
        if member["release"] in releases:
            for uuid in releases[member["release"]].gpus:
                users.setdefault(uuid, []).append(name)
    return users


def can_be_judged(facts: GpuFacts) -> bool:
    return bool(facts["gpus"]) or facts.get("reason") in _OF_CARDS


def find(users: Mapping[str, list[str]], facts: GpuFacts) -> list[DeadCard]:
    if not can_be_judged(facts):
        return []
    shown = {gpu["uuid"]: gpu for gpu in facts["gpus"]}
    found = []
    for uuid, services in users.items():
        if uuid in shown and not shown[uuid]["fault"]:
            continue
        if uuid in shown:
            problem = f"has failed ({shown[uuid]['fault']})"
        elif facts["state"] == "hung":
            problem = "does not answer"
        else:
            problem = "is missing"
        found.append(DeadCard(uuid=uuid, services=services, problem=problem))
    return found


def in_words(card: DeadCard) -> str:
    return f"the card {card['uuid']} of {', '.join(card['services'])} {card['problem']}"


def verdict(dead: list[DeadCard], host: str) -> str:
    return "\n".join([f"It has a dead card: {'; '.join(map(in_words, dead))}.", *advice(host)])


def advice(host: str) -> list[str]:
    return [
        f"What to do: Reboot the host with maintenance.yml --limit {host} -e maintenance_reboot=true. {KERNEL_LOG}",
        "If the card stays dead, give the service another under `gpus`, or replace it and run site.yml with "
        "-e hearth_update_gpu_pins=true.",
        "Until then, site.yml -e promote_skip_dead_cards=true leaves this host out and goes on.",
    ]
