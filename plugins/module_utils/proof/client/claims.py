"""Which answer a reply gives, however it is dressed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_SPELLED = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9}
_ORDINALS = {"1st": "first", "2nd": "second"}
_GROUPED = re.compile(r"(?<![\d.])(?:\d{1,3}(?:(?:[, -]|\{,\}|\\,)\d{3})+|\d(?:[ -]\d){3,})(?!\d)")
_NO_VALUE = re.compile(r"\b\d+[- ]digits?\b|^\s*\d[.)] (?=\S)", re.MULTILINE)  # "the 6-digit code", a list's numbers
# A last line or sentence that gives the verdict, after any working.
_VERDICT = re.compile(
    r"(?:\\boxed\{(.+)\}\W*|^\W*(?:final )?answer\W*:(\W*.+)|^\*\*([^*\n]+)\*\*\W*"
    r"|(?:[.,] |^)(?:so|therefore|thus|hence|the answer is)\b([^.\n]+)\W*)\Z",
    re.IGNORECASE | re.MULTILINE,
)
_CLAUSE_END = re.compile(
    r"[.!?](?!\d)|[;()\n\u2014]|,(?= (?:and|but|while|whereas|which|the)\b)|(?=\b(?:while|whereas)\b)"
)
_NOT = r"(?:\b(?:not|never|cannot|unable|neither|nor)\b|n't\b)"
_DENIED_AFTER = re.compile(rf"\W*(?:(?:is|was|does|would|can)\s*(?:{_NOT}|wrong|incorrect)|cannot|can't)", re.I)
_RULED_OUT = re.compile(
    rf"(?:{_NOT}|\b(?:than|unlike|instead of|compared (?:to|with)|versus|confused with))(?: (?:an?|the|in|is))*\W*\Z",
    re.I,
)
_GIVES_UP = re.compile(
    rf"{_NOT}(?: \w+){{0,2}} (?:see|view|find|know|tell|determine|sure|certain)\b(?! (?:any |an)?other)|\bguess", re.I
)
_WAVERS = re.compile(r"\b(?:or|maybe|perhaps|possibly|might|could|alternatively)\b", re.I)
_CORRECTS = re.compile(r"\b(?:actually|correction|wait|sorry)\b", re.IGNORECASE)
_ASIDE = re.compile(
    r"\b(?:others?|another|while|whereas|different|belongs?|only|fewer|single|has (?:one|1)|larg\w+|cities)\b", re.I
)


def _find(text: str, phrase: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<![^\W_])(?<!\d\.){re.escape(phrase)}(?![^\W_]|\.\d)", text, re.IGNORECASE))


def _plain(text: str, answer: str) -> str:
    """With letters and numbers written the way that the answer is."""
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    if answer.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    if answer in _ORDINALS.values():
        return re.sub(r"\b(?:1st|2nd)\b", lambda found: _ORDINALS[found[0]], text)
    if not answer.isdigit():
        return text
    if len(answer) == 1:
        text = re.sub(rf"(?i)\b(?:{'|'.join(_SPELLED)})\b", lambda found: str(_SPELLED[found[0].lower()]), text)
        return _NO_VALUE.sub("", re.sub(r"\A(\d)\. ", r"\1.\n", text))

    def joined(found: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", found[0])
        return digits if len(digits) >= len(answer) > 3 else found[0]

    return _GROUPED.sub(joined, text)


def mentions(text: str, phrase: str) -> bool:
    """As a whole word or number, in any letter case."""
    return bool(_find(text, phrase) or _find(_plain(text, phrase), phrase))


def _rivals(text: str, answer: str, known: Sequence[str]) -> set[str]:
    """A number of about the answer's length could be another answer. A much shorter one counts something else."""
    numbers = re.findall(r"\d+", text) if answer.isdigit() else []
    alike = [number for number in numbers if len(number) >= min(len(answer), max(3, len(answer) - 2))]
    return {each for each in (*known, *alike) if each.lower() != answer.lower()}


def gives(text: str, answer: str, rivals: Sequence[str] = (), elsewhere: Sequence[str] = ()) -> bool:
    """Whether the text commits to this answer.

    It may name a rival in order to rule it out, or in an aside on something else. `elsewhere` has the words that show
    a clause to be about something else, such as "right" when the question was about the left.
    """
    text = _plain(text.strip(), answer)
    if _GIVES_UP.search(text):
        return False
    verdict = _VERDICT.search(text)
    lead = text[: verdict.start()].rpartition("\n")[2] if verdict else ""
    if verdict and not (_WAVERS.search(lead) or _RULED_OUT.search(lead)):
        said = next(part for part in verdict.groups() if part)
        if any(_find(said, each) for each in (answer, *_rivals(said, answer, rivals))):
            text = said
    others, stated, wavered = _rivals(text, answer, rivals), False, False
    for clause in _CLAUSE_END.split(text):
        wavered = wavered or bool(_CORRECTS.search(clause))
        apart = any(_find(clause, word) for word in elsewhere)
        for found in _find(clause, answer):
            before = clause[: found.start()]
            denied = re.search(_NOT, before.rpartition(",")[2], re.I) or _RULED_OUT.search(before)
            if not stated and (denied or _DENIED_AFTER.match(clause, found.end())):
                return False
            stated = stated or not any(_find(before, word) for word in elsewhere)
        for found in (found for other in others for found in _find(clause, other)):
            if _RULED_OUT.search(clause[: found.start()]) or _DENIED_AFTER.match(clause, found.end()):
                continue
            aside = apart or (stated and _ASIDE.search(clause))
            if wavered or _WAVERS.search(clause) or _find(clause, answer) or not aside:
                return False
    return stated
