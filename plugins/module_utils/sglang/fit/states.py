"""The pool of recurrent states that linear-attention and Mamba layers keep on one GPU."""

from __future__ import annotations

from typing import NamedTuple

from .flags import Flags
from .model import Model

_POOL_RATIO = 0.9  # of the states' memory to the KV cache's


class States(NamedTuple):
    slot: int  # bytes
    slots: int  # for running requests and cached prefixes
    speculative: int  # further slots, one for each request and draft token
    padding: int  # further slots that are charged to the budget
    requests: int  # how many the slots let run at once

    @property
    def bytes(self) -> int:
        return self.slot * (self.slots + self.speculative + self.padding)


def slot_bytes(model: Model, flags: Flags) -> int:
    state, window = model.state_values(flags.attention_tp)
    element = 4 if flags.text("mamba-ssm-dtype", model.either("mamba_ssm_dtype") or "float32") == "float32" else 2
    return (state * element + window * 2) * flags.on_stage(model.layers.stateful)


def slots_per_request(model: Model, flags: Flags) -> int:
    if flags.on("disable-radix-cache"):
        return 1
    strategy = flags.text("mamba-radix-cache-strategy") or flags.text("mamba-scheduler-strategy", "auto")
    overlaps = not flags.on("disable-overlap-schedule")
    if strategy == "auto":
        buffered = not flags.early and not model.family.startswith("Lfm2")
        strategy = "extra_buffer" if buffered and (overlaps or (flags.count("page-size") or 1) > 1) else "no_buffer"
    return 3 if strategy == "no_buffer" else 5 if overlaps and strategy == "extra_buffer" else 4


def pool(model: Model, flags: Flags, room: float) -> States:
    """`room` is what the weights leave of the budget. Unless a flag counts the slots, they get a share of it."""
    slot, each = max(1, slot_bytes(model, flags)), slots_per_request(model, flags)
    drafted = (flags.count("speculative-num-draft-tokens") or 4) if flags.speculation else 0
    ratio = flags.number("mamba-full-memory-ratio") or _POOL_RATIO
    share, limit = ratio / (1 + ratio), flags.requests or 0

    if asked := flags.count("max-mamba-cache-size"):
        slots = asked // flags.replicas
    elif flags.on("disable-radix-cache") and limit:
        slots = limit
    elif flags.early:  # it sets aside speculation's states first, however few requests the rest will allow
        slots = int((room / slot - limit * drafted) * share)
    else:
        slots = int((room / slot * share - 1 - drafted) / (1 + drafted / each))
    slots = max(0, slots)
    requests = min(slots // each, limit or slots)
    if flags.early:
        return States(slot, slots, limit * drafted, 0, requests)
    return States(slot, slots, (requests + 1) * drafted, 1, requests)
