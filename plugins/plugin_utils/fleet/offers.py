"""The commands with which a refused rollback can be made after all."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence

from .aim import Offer


def lines(offers: Iterable[Offer], program: Sequence[str], limit: str | None) -> list[str]:
    """Each offer in words, and then as a command. `program` and `limit` are this run's."""
    found = []
    for offer in offers:
        found += [f"To {_purpose(offer)}:", f"  {shlex.join([*program, *_options(offer, limit)])}"]
    return found


def _purpose(offer: Offer) -> str:
    wish, hosts = offer.wish, ", ".join(offer.hosts)
    what = f"{wish.service} on {hosts}" if wish.service else hosts
    if wish.to is None:
        return f"take {what} back to before change {wish.change}"
    if isinstance(wish.to, str):
        return f"take {what} to the generation of change {wish.to}"
    return f"take {what} to generation {wish.to}"


def _options(offer: Offer, limit: str | None) -> list[str]:
    if offer.limited:
        limit = ",".join(offer.hosts)
    words = ["--limit", limit] if limit else []
    for name in ("service", "change", "to"):
        value = getattr(offer.wish, name)
        if value is not None:
            words += ["-e", f"promote_rollback_{name}={value}"]
    return words
