"""From the GPUs that an inventory names to UUIDs, which no renumbering can move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...base.errors import HearthError
from ...model.gpus import GpuFacts


def pin(
    requested: Sequence[int | str] | str, facts: GpuFacts, pinned: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Returns the UUIDs, in the order given, and all the pins to store: `pinned` and any new ones.

    An index means the card that had it when it was first used.
    """
    pins = dict(pinned)
    if requested == "all":
        return _all(facts, pins), pins
    if isinstance(requested, str):
        raise HearthError(f"gpus is {requested!r}. Give a list of indexes or UUIDs, or `all`.")
    names: dict[str, int | str] = {}
    for name in requested:
        uuid = _by_index(str(int(name)), facts, pins) if str(name).isdecimal() else _by_uuid(str(name), facts)
        if uuid in names:
            raise HearthError(f"One GPU is listed twice, as {names[uuid]} and as {name}. List each card once.")
        names[uuid] = name
    return list(names), pins


def _all(facts: GpuFacts, pins: dict[str, str]) -> list[str]:
    """Every card, the pinned ones in their old order."""
    present = [gpu["uuid"] for gpu in facts["gpus"]]
    if not present:
        raise HearthError(f"`gpus: all` finds no GPU. {_present(facts)}")
    gone = {index: uuid for index, uuid in pins.items() if uuid not in present}
    if len(present) < len(pins):
        raise HearthError(
            f"`gpus: all` once meant {len(pins)} cards, and {', '.join(gone.values())} is missing. "
            f"Bring it back, or list the others by UUID. {_present(facts)}"
        )
    for gpu in facts["gpus"]:
        if gpu["uuid"] not in pins.values():
            pins.setdefault(str(gpu["index"]), gpu["uuid"])
    order = {uuid: int(index) for index, uuid in pins.items()}
    return sorted(present, key=lambda uuid: order.get(uuid, len(present) + len(pins)))


def _by_index(index: str, facts: GpuFacts, pins: dict[str, str]) -> str:
    present = {str(gpu["index"]): gpu["uuid"] for gpu in facts["gpus"]}
    if index in pins:
        if pins[index] not in present.values():
            raise HearthError(
                f"GPU {index} is pinned to {pins[index]}, which is missing. If the card was replaced, "
                f"name the new one by its UUID. {_present(facts)}"
            )
        return pins[index]
    if index not in present:
        raise HearthError(f"GPU {index} is missing. {_present(facts)}")
    for other, uuid in pins.items():
        if uuid == present[index]:
            raise HearthError(
                f"The cards were renumbered: GPU {index} is now the one pinned as GPU {other}. "
                f"Name the card that you mean by its UUID. {_present(facts)}"
            )
    pins[index] = present[index]
    return pins[index]


def _by_uuid(name: str, facts: GpuFacts) -> str:
    if not name.upper().startswith("GPU-"):
        raise HearthError(f"{name!r} is neither a GPU's index nor its UUID (GPU-...). {_present(facts)}")
    for gpu in facts["gpus"]:
        if gpu["uuid"].lower() == name.lower():
            return gpu["uuid"]
    raise HearthError(f"{name} is missing. {_present(facts)}")


def _present(facts: GpuFacts) -> str:
    cards = ", ".join(f"{gpu['index']} ({gpu['uuid']})" for gpu in facts["gpus"])
    return f"Choose from this host's GPUs: {cards}." if cards else facts.get("problem") or "The driver sees none."
