"""From a share of a card to SGLang's mem-fraction-static. Pure.

SGLang gives its weights and pools that fraction of whatever is free before it loads. A share is to be the same number
of bytes however full the card is, so the fraction differs from start to start.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

FLAG = "mem-fraction-static"
DEFAULT_FRACTION = 0.8  # of a share. SGLang's own default is made for a whole card.
# SGLang measures once the driver and CUDA's context have theirs. Fitted to an H100.
_CONTEXT, _DRIVER_SHARE = 0.8 * 2**30, 0.006
_NCCL = 0.7 * 2**30  # more, with several ranks


def usable(card: int, several_ranks: bool, share: float = 1, used: int = 0) -> float:
    """The bytes that an engine finds free of a card, or of its share of one."""
    return max(0.0, card * share * (1 - _DRIVER_SHARE) - used - _CONTEXT - (_NCCL if several_ranks else 0))


def prepare(args: dict[str, Any], env: dict[str, str]) -> None:
    """Leave the fraction to each start, and let SGLang start on cards that are not equally full."""
    args.pop(FLAG, None)
    env.setdefault("SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK", "0")


def steady(resolved: Mapping[str, Any]) -> dict[str, Any]:
    """An engine's settings without the fraction, which follows the order of starting."""
    return {name: value for name, value in resolved.items() if name != "mem_fraction_static"}


class Sizing(NamedTuple):
    fraction: float  # for the flag
    wanted: int  # bytes of weights and pools on each card
    granted: int  # less than that, if the others are over their shares

    @property
    def words(self) -> list[str]:
        return [f"--{FLAG}", f"{self.fraction:.4f}"]


class Share(NamedTuple):
    of_card: float
    fraction: float  # of the share, for weights and pools
    replicas: bool = False  # each measures its own cards, while other ranks go by the fullest of all

    @staticmethod
    def of(share: float, args: Mapping[str, Any]) -> Share:
        replicas = args.get("dp-size", 1) > 1 and not args.get("enable-dp-attention")
        return Share(share, args.get(FLAG, DEFAULT_FRACTION), replicas)

    def size(self, cards: Sequence[Mapping[str, Any]]) -> Sizing:
        """For the cards as they are now. At least half of the working memory stays free, whatever the others take."""
        several = len(cards) > 1
        wanted = self.fraction * usable(min(card["memory_total"] for card in cards), several, self.of_card)
        each = [usable(card["memory_total"], several, used=card["memory_used"]) for card in cards]
        free, most = max(each) if self.replicas else min(each), (1 + self.fraction) / 2
        return Sizing(min(wanted / free, most) if free else 0, int(wanted), int(min(wanted, most * free)))
