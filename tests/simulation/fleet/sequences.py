"""Drawing sequences of events, and making one that fails as short as it can be."""

from __future__ import annotations

import random

from .story import Story
from .witness import Broken

EVENTS = 10


def play(seed, events=None):
    """The story, and the promise that it broke, if any."""
    story = Story(seed)
    try:
        for event in events_of(seed) if events is None else events:
            story.happen(event)
    except Broken as broken:
        return story, broken
    return story, None


def events_of(seed):
    chance = random.Random(-seed - 1)
    return [chance.getrandbits(32) for _event in range(EVENTS)]


def shortest(seed):
    """The journal of a failing sequence, without the events that its failure does not need."""
    events = events_of(seed)
    story, broken = play(seed)
    for event in reversed(list(events)):
        fewer = [each for each in events if each != event]
        other, also_broken = play(seed, fewer)
        if also_broken and also_broken.args[0] == broken.args[0]:
            events, story, broken = fewer, other, also_broken
    return "\n".join([*story.journal, f"BROKEN: {broken.args}", f"To repeat it: --seed {seed} --sequences 1"])
