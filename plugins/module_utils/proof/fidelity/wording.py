"""Whether a release turns the same requests into the same tokens as an earlier one."""

from __future__ import annotations

import re
from itertools import takewhile

from ...model.fidelity import Rendering, Wording
from . import prompts
from .scorer import Scorer

# Many templates tell the model what day or time it is.
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"
_DATE = re.compile(rf"\b(?:{_MONTH}|{_DAY}|[AP]M)\b|\d+(?:st|nd|rd|th)?")
_AROUND = 40


def read(scorer: Scorer, prompting: str) -> Wording:
    chats = {}
    for name, request in prompts.CHATS.items():
        ids = scorer.chat_ids(request)
        if ids:
            chats[name] = Rendering(ids=ids, text=scorer.text_of(ids))
    return Wording(prompting=prompting, plain=scorer.plain, chats=chats)


def differences(before: Wording, after: Wording) -> dict[str, tuple[str, str]]:
    """For each request that both rendered, and differently, the old and the new prompt where they part."""
    found = {}
    for name, old in before["chats"].items():
        new = after["chats"].get(name, old)
        if old["text"] != new["text"]:
            texts = [_DATE.sub("#", each["text"]) for each in (old, new)]
        else:
            texts = [" ".join(map(str, each["ids"])) for each in (old, new)]
        if texts[0] != texts[1]:
            at = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*texts))))
            part = slice(max(0, at - _AROUND), at + _AROUND)
            found[name] = (repr(texts[0][part]), repr(texts[1][part]))
    return found
