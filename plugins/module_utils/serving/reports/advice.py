"""What the operator is told of a build's advice on a new release."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.gpus import GpuFacts
from ...model.specs import Finding
from ...sglang import cookbook
from ..release.binding import Candidate


def named(candidate: Candidate, findings: Iterable[Finding]) -> list[Finding]:
    return [{**each, "message": f"{candidate.service['name']}: {each['message']}"} for each in findings]


def verified_command(candidate: Candidate, facts: GpuFacts) -> list[str]:
    """The command that the build ships for this model and card, unless the service is a recipe's or has it already."""
    service, advice = candidate.service, candidate.parsers.advice
    cards = [gpu["name"] for gpu in facts["gpus"] if gpu["uuid"] in candidate.identity.gpus]
    if not advice or not cards or service["recipe"]:
        return []
    command = cookbook.nearest(advice.get("commands", {}).get(cards[0], []), len(cards))
    if command is None:
        return []
    keys = cookbook.keys_of(command)
    if all(service["args"].get(flag) == value for flag, value in keys["args"].items()):
        return []
    heading = (
        f"This SGLang ships a verified command for {service['name']}'s model on {command['cards']} x {cards[0]}. "
        "To use it, give the service that many `gpus`, and:"
    )
    return [heading, *(f"    {line}" for line in cookbook.as_yaml(keys))]
