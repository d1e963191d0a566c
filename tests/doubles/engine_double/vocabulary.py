"""Token ids. The vocabulary grows with what the double meets, so every id that it has given out can be decoded."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from functools import cache

from .prefixes import tokenize

_PIECES: dict[int, str] = {}


@cache
def _id_of(piece: str) -> int:
    number = zlib.crc32(piece.encode(errors="replace"))
    _PIECES[number] = piece
    return number


def encode(text: str) -> list[int]:
    return list(map(_id_of, tokenize(text)))


def decode(ids: Iterable[int]) -> str:
    return "".join(map(_PIECES.__getitem__, ids))
