"""For a service that cannot start as it is written, the nearest cards, tp-size and context with which it can."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...model.gpus import Card
from ...model.specs import ServiceSpec
from ..resolved.parallelism import tp_groups
from .api import estimate
from .flags import Flags
from .model import Model

TP, FRACTION, CONTEXT = "tp-size", "mem-fraction-static", "context-length"
MOST_CARDS = 16
LEAST_CONTEXT = 4096
_HARMLESS = ("fit-unknown", "fit-context")


def advice(
    service: ServiceSpec,
    described: Mapping[str, Any],
    own: Sequence[Card],
    spare: Sequence[Card],
    draft: Mapping[str, Any] | None = None,
) -> str:
    """One sentence, or none. `spare` are the host's cards that nothing else claims."""
    if not own or service.get("cluster") or service.get("gpu_share"):
        return ""
    cards = [*own, *(card for card in spare if card["name"] == own[0]["name"])]
    counts = range(tp_groups(service["args"]), MOST_CARDS + 1, tp_groups(service["args"]))
    # Of two that are as near, the larger. Any that the host has the cards for comes first.
    for count in sorted(counts, key=lambda count: (count > len(cards), abs(count - len(own)), -count)):
        changes = _changes(service, described, [own[0]] * count, draft)
        if changes is None:
            continue
        args = ", ".join(f"{flag}: {'null' if value is None else value}" for flag, value in changes.items())
        if count > len(cards):
            return f"It would start on {count} such cards, with `args: {{{args}}}`. This host has {len(cards)} for it."
        indexes = sorted(card["index"] for card in cards[:count])
        return f"The nearest layout that starts is `gpus: {indexes}` with `args: {{{args}}}`."
    return ""


def _changes(
    service: ServiceSpec, described: Mapping[str, Any], cards: Sequence[Card], draft: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    """The flags to change so that it starts on these cards, and one whole context fits."""
    flags = Flags(service["args"])
    native = Model(flags.overridden(described["config"]), described).native_context
    context = flags.count(CONTEXT) or native
    changes: dict[str, Any] = {TP: len(cards) // tp_groups(service["args"])}

    def tried() -> tuple[set[str], int | None]:
        args = {flag: value for flag, value in {**service["args"], **changes}.items() if value is not None}
        found = estimate({**service, "args": args}, described, cards, draft)
        return {finding["code"] for finding in found["findings"]}, found["kv_tokens"]

    codes, tokens = tried()
    if "fit-context-native" in codes:
        changes[CONTEXT] = context = native
        codes, tokens = tried()
    if codes.difference(_HARMLESS) and flags.on(FRACTION):
        changes[FRACTION] = None
        codes, tokens = tried()
    if "fit-context" in codes and tokens:
        changes[CONTEXT] = context = 2 ** (int(tokens * 0.9).bit_length() - 1)  # the estimate has an error
        if context < LEAST_CONTEXT:
            return None
        codes, tokens = tried()
    return None if codes.difference(_HARMLESS) else changes
