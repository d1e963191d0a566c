"""Whether running English text is what a sound model and a sound detokenizer would give."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby

from .fault import Fault

_WORD = re.compile(r"[^\W\d_]+")
_GLOSS = re.compile(r"\([^()\n]*(?:\)|\Z)|\"[^\"\n]*\"|\u201c[^\u201d\n]*\u201d|\*+[^*\n]+\*+|`[^`\n]+`")
_LANGUAGE = r"[A-Z]\w+(?:ese|ian|ic|ean|ek|ew|ndi)"
_INTRODUCED = re.compile(rf"\b(?:word|term|called|known as|written|{_LANGUAGE})[:,]? \Z")
_EXPLAINED = re.compile(rf",? (?:in {_LANGUAGE}\b|(?:which )?mean(?:s|ing)\b)")
_LATIN_LETTER = re.compile("[A-Za-z]")
# In English prose, a third or more of the words are among these.
_COMMON = re.compile(
    r"a|an|and|are|as|at|be|by|for|from|in|into|is|it|its|of|on|or|that|the|then|this|to|until|which|with|you|your"
)
_LEAST_WORDS, _LEAST_COMMON = 10, 0.1
_LONGEST_WORD = 40


def _is_foreign(character: str) -> bool:
    if character.isascii() or unicodedata.category(character) not in ("Lo", "Lu", "Ll", "Mc", "Mn"):
        return False
    return not any(word in unicodedata.name(character, "") for word in ("LATIN", "COMBINING", "ORDINAL", "VARIATION"))


def strays(text: str) -> list[str]:
    """Letters of another script, unless they are a symbol such as a lone Greek letter, or are set off as a gloss."""
    glosses, found, end = [each.span() for each in _GLOSS.finditer(text)], [], 0
    for foreign, letters in groupby(text, _is_foreign):
        run = "".join(letters)
        start, end = end, end + len(run)
        if not foreign or (len(run) == 1 and unicodedata.name(run, "").startswith(("GREEK", "MICRO", "OHM", "SCRIPT"))):
            continue
        glued = _LATIN_LETTER.search(text[max(0, start - 1) : end + 1])
        set_off = any(a < start < b for a, b in glosses) or _INTRODUCED.search(text[max(0, start - 30) : start])
        if glued or not (set_off or _EXPLAINED.match(text, end)):
            found.append(run)
    return found


def check_script(text: str, sampled: bool = False) -> None:
    """Sampling draws an unlikely token now and then, so one stray in a sampled text is no evidence."""
    found = strays(text)
    if len(found) > sampled:
        cause = f"letters of another script stray into English text ({' '.join(found[:3])[:30]})"
        raise Fault("English text", text, f"{cause}: check the checkpoint's quantization and the KV cache type")


def check_words(text: str) -> None:
    """Pieces of text were neither run together nor sent twice."""
    words = _WORD.findall(text.lower())
    if any(len(word) > _LONGEST_WORD and word.isascii() for word in words):
        raise Fault("words with spaces between them", text, "words run together: check the tokenizer")
    doubled = sum(one == other for one, other in zip(words, words[1:]))
    doubled += sum(len(word) > 5 and word == word[: len(word) // 2] * 2 for word in words)
    if doubled >= 4 and doubled > len(words) / 5:
        raise Fault("each word once", text, "words come twice: the detokenizer or a proxy repeats pieces of text")


def expect_prose(text: str, subject: Iterable[str], sampled: bool = False) -> None:
    """English sentences that hold at least two words of their subject."""
    check_script(text, sampled)
    check_words(text)
    words = _WORD.findall(text.lower())
    common = sum(bool(_COMMON.fullmatch(word)) for word in words)
    if len(words) < _LEAST_WORDS or common < _LEAST_COMMON * len(words):
        raise Fault("English sentences", text, "the reply is not prose")
    if sum(any(word.startswith(stem) for word in words) for stem in subject) < 2:
        raise Fault("sentences on the subject", text, "the reply has nothing to do with the question")
