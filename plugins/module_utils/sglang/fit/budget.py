"""How SGLang shares out one card: weights first, then recurrent states, and the rest to the KV pool."""

from __future__ import annotations

from typing import NamedTuple

from ..share import DEFAULT_FRACTION, usable
from . import kv, states, weights
from .flags import Flags
from .fraction import default_fraction, is_multimodal
from .model import Model
from .weights import GIB

_LEAST_DOUBT = 0.4 * GIB
_WEIGHTS_DOUBT = 0.03
_IMAGE_CACHE, _IMAGE_TRANSPORT = 100 << 20, GIB


class Pools(NamedTuple):
    states: states.States | None
    tokens: int
    spare: float  # outside the budget, for graphs and activations, once all is loaded

    @property
    def starts(self) -> bool:
        return self.tokens > 0 and self.spare > 0 and (self.states is None or self.states.requests > 0)


class Budget:
    """For a model and flags that the estimate understands. `card` is in bytes."""

    def __init__(
        self, model: Model, draft: Model | None, flags: Flags, capability: float, card: int, share: float | None = None
    ) -> None:
        self.model, self.flags, self.card, self.share = model, flags, card, share
        self.weights = weights.of_model(model, flags, capability)
        self.draft = weights.of_draft(model, draft, flags)
        self.token = kv.cost(model, draft, flags, capability, card)
        default = DEFAULT_FRACTION if share else max(0.0, default_fraction(model, flags, card))
        self.fraction = flags.number("mem-fraction-static") or default
        self.free = usable(card, flags.tp * flags.pp > 1, share or 1)
        self.bytes = self.free * self.fraction

    @property
    def likely(self) -> Pools:
        return self._pools(self.weights.likely, self.draft.likely)

    @property
    def at_best(self) -> Pools:
        return self._pools(self.weights.least - _LEAST_DOUBT, self.draft.least)

    @property
    def at_worst(self) -> Pools:
        return self._pools(self.weights.likely * (1 + _WEIGHTS_DOUBT) + _LEAST_DOUBT, self.draft.likely + _LEAST_DOUBT)

    def _pools(self, loaded: float, draft: float) -> Pools:
        model, flags, token = self.model, self.flags, self.token
        room = self.bytes - loaded
        if not flags.early:  # an early engine loads the draft after it has made the pools
            room -= draft
            if is_multimodal(model, flags):
                room -= _IMAGE_CACHE + _IMAGE_TRANSPORT * flags.text("mm-feature-transport").startswith("cuda")
        recurrent = states.pool(model, flags, room) if model.layers.stateful else None
        fixed = token.fixed + (recurrent.bytes if recurrent else 0)
        tokens = max(0, int((room - fixed) // token.charged))
        tokens = min(tokens, flags.count("max-total-tokens") or tokens)
        tokens -= tokens % (flags.count("page-size") or 1)
        return Pools(recurrent, tokens, self.free - loaded - draft - fixed - tokens * token.bytes)
