"""What a build has said of one model: which of its parsers fit, and how its makers start it."""

from __future__ import annotations

from typing import TypedDict


class Verdict(TypedDict):
    """On the parsers of one kind."""

    chosen: str | None
    why: str  # empty if there is none because the model needs none
    fitting: list[str]  # all that passed the trial; empty if the template allows none
    guess: str | None  # what SGLang's `auto` would take


class VerifiedCommand(TypedDict):
    cards: int
    argv: list[str]
    env: dict[str, str]


class Advice(TypedDict, total=False):
    parsers: dict[str, Verdict]  # by flag
    commands: dict[str, list[VerifiedCommand]]  # by a card's name
    failure: str  # why there is nothing else
