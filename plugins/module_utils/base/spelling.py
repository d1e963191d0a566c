"""Guessing which known name an unknown one was meant to be."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def closest(word: str, known: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """The known names that are like `word`, nearest first. A `cutoff` of 1 accepts only the word itself."""
    return difflib.get_close_matches(word, list(known), count, cutoff)


def slips(word: str, other: str) -> int:
    """How many letters of the longer word have no match in the shorter. A long shared prefix does not lessen it."""
    blocks = difflib.SequenceMatcher(None, word, other).get_matching_blocks()
    return max(len(word), len(other)) - sum(block.size for block in blocks)


def did_you_mean(names: Iterable[str]) -> str:
    return f"Did you mean {' or '.join(names)}?"


def suggest(word: object, known: Iterable[str]) -> str:
    """The fix for an unknown word: its nearest neighbour, or else the whole choice."""
    choices = sorted(known)
    close = closest(str(word).lower(), choices)
    return did_you_mean(close) if close else f"Choose from: {', '.join(choices)}."
