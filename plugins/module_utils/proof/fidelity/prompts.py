"""The requests from which a fingerprint is made."""

from __future__ import annotations

import random
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

from ...model.fidelity import Ids, Sample

_SUBJECTS = (
    "the tides",
    "a city's water supply",
    "beekeeping",
    "the printing press",
    "how vaccines work",
    "sorting algorithms",
    "inflation",
    "volcanoes",
    "learning the violin",
    "railway timetables",
    "prime numbers",
    "baking sourdough",
    "the Silk Road",
    "database indexes",
    "migrating birds",
    "renting a flat",
    "solar panels",
    "chess openings",
    "sleep",
    "bridge building",
    "a public library",
    "weather forecasts",
    "running a small shop",
    "distant galaxies",
)
_TASKS = (
    "Write a long essay on {}.",
    "Explain {} to a curious child, at length.",
    "Tell a long story in which {} plays a part.",
    "Write a Python program that has to do with {}, and explain it.",
    "Invent a sum about {}, and solve it step by step.",
    "List ten common mistakes about {}, and correct each.",
    "Write a dialogue between two friends who disagree about {}.",
    "Describe {} as a JSON document with many fields.",
    "Write a long letter in French about {}.",
    "Plan a week's course on {}, day by day.",
)
MOST_PROMPTS = len(_SUBJECTS) * len(_TASKS)
_SCORED_IN_LONG = 1000

# Digits, spaces, accents, other scripts and code are where tokenizers differ.
PLAIN_TEXT = (
    "In 1987, Zo\u00eb's caf\u00e9 DIDN'T sell 1,234,567 buns.\n\n"
    "def total(items):\n\treturn  sum(x ** 2 for x in items)  # \u5408\u8a08 \u0438\u0442\u043e\u0433 \U0001f35e\n"
)
_QUESTION = {"role": "user", "content": "Which train should I take?"}
_TOOL = {
    "name": "find_train",
    "description": "Find the next train to a town.",
    "parameters": {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]},
}
CONVERSATION, WITH_TOOLS = "conversation", "tools"
CHATS: dict[str, dict[str, Any]] = {
    CONVERSATION: {
        "messages": [
            {"role": "user", "content": "I want to travel."},
            {"role": "assistant", "content": "Where to?"},
            _QUESTION,
        ]
    },
    "system": {"messages": [{"role": "system", "content": "You plan journeys."}, _QUESTION]},
    WITH_TOOLS: {"messages": [_QUESTION], "tools": [{"type": "function", "function": _TOOL}]},
}


def drawn(seed: int, count: int) -> list[str]:
    """Different prompts, which share the subjects and the tasks out evenly."""
    rng = random.Random(seed)
    subjects = rng.sample(_SUBJECTS, len(_SUBJECTS))
    tasks = rng.sample(_TASKS, len(_TASKS))
    found = []
    for number in range(count):
        turn, place = divmod(number, len(subjects))
        found.append(tasks[(place + turn) % len(tasks)].format(subjects[place]))
    return found


class LongPrompt(NamedTuple):
    ids: Ids
    first: int  # the position from which it is scored


def long_prompt(sample: Sample) -> LongPrompt:
    """The replies in a row. The scored end is mostly new text, and then a repeat of the start, to be copied from afar.

    Stored fingerprints are of exactly these tokens, so the way in which they are put together must never change.
    """
    text = list(chain.from_iterable(sample["replies"]))
    scored = min(_SCORED_IN_LONG, len(text) // 2, sample["long_tokens"] // 4)
    first = sample["long_tokens"] - scored
    new = scored * 3 // 4
    earlier, ending = text[: len(text) - new], text[len(text) - new :]
    context = list(islice(chain(sample["prompts"][0], cycle(earlier)), first))
    return LongPrompt(context + ending + earlier[: scored - new], first)
