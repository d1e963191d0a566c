"""Long prompts of a wanted size, measured by the server's own tokenizer."""

from __future__ import annotations

import random
import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass

from ...sglang import knobs
from ..client.fault import Fault
from ..client.session import Session, user

_WHO = ("farmer", "teacher", "sailor", "painter", "doctor", "driver", "student", "builder", "writer", "cook")
_DID = ("cleaned", "opened", "carried", "watched", "painted", "moved", "found", "checked", "fixed", "covered")
_WHAT = ("table", "window", "boat", "basket", "wall", "chair", "gate", "box", "lamp", "wheel")
_WHERE = ("river", "market", "school", "bridge", "garden", "station", "forest", "church", "harbor", "field")
_VAULTS = ("amber", "silver", "marble", "copper", "coral", "ivory", "granite", "crystal", "golden")
MOST_DECOYS = len(_VAULTS) - 1
_SAMPLE_SENTENCES = 40


def filler(rng: random.Random, sentences: int) -> list[str]:
    """Dull sentences with no digit in them. Common words keep their token counts alike."""
    return [
        f"The {rng.choice(_WHO)} {rng.choice(_DID)} the {rng.choice(_WHAT)} near the {rng.choice(_WHERE)}."
        for _unused in range(sentences)
    ]


def document(sentences: Sequence[str], question: str) -> str:
    """It opens with letters never sent before, so no cache holds any of it."""
    nonce = "".join(secrets.choice(string.ascii_lowercase) for _unused in range(10))
    return f"Log {nonce}\n\n{' '.join(sentences)}\n\n{question}"


@dataclass(frozen=True)
class Ruler:
    """Turns tokens into sentences for one server."""

    overhead: int  # the chat template and a question
    per_sentence: float

    @classmethod
    def measure(cls, session: Session) -> Ruler:
        question = _question(_VAULTS[0])
        sample = filler(random.Random(0), _SAMPLE_SENTENCES)
        overhead = _prompt_tokens(session, document([], question))
        tokens: float = session.server.says.count_tokens(session.target.model, " ".join(sample))
        if not tokens:
            # A larger sample, since the two documents' opening letters differ by a token or two.
            sample *= 3
            tokens = _prompt_tokens(session, document(sample, question)) - overhead
        if not 4 <= tokens / len(sample) <= 80:
            raise Fault(
                f"about {9 * len(sample)} tokens", tokens, "the server's token count does not follow the prompt"
            )
        return cls(overhead, tokens / len(sample))

    def sentences(self, tokens: int) -> int:
        return max(1, round((tokens - self.overhead) / self.per_sentence))


def _prompt_tokens(session: Session, text: str) -> int:
    return counted(session.chat(user(text), may_be_cut=True, max_tokens=min(16, session.max_tokens)).prompt_tokens)


def counted(tokens: int | None) -> int:
    if tokens is None:
        raise Fault("token counts", "no usage", "the server reports no usage, so the size cannot be confirmed")
    return tokens


def confirm_size(tokens: int | None, length: int) -> None:
    """A server that silently drops part of a prompt counts fewer tokens than its own tokenizer promised."""
    if abs(counted(tokens) - length) > 0.04 * length + 40:
        cause = f"the server counted another prompt than was sent: is it silently truncated ({knobs.TRUNCATION})?"
        raise Fault(f"about {length} prompt tokens", tokens, cause)


def longest_prompt(session: Session, reply_tokens: int) -> int | None:
    context = session.server.context
    return room_within(context, reply_tokens) if context else None


def room_within(context: int, reply_tokens: int) -> int:
    return int(context * 0.98) - reply_tokens - 16


def _question(vault: str) -> str:
    return f"What is the access code of the {vault} vault? Answer with the number only."


@dataclass(frozen=True)
class Needle:
    code: str
    prompt: str
    decoys: Sequence[str] = ()  # the names of the other vaults


def hide(rng: random.Random, sentences: int, depth: float, decoys: int = 0, tool: bool = False) -> Needle:
    """A text with one code at `depth`, other vaults' codes elsewhere, and a question or an order that needs it."""
    vaults = rng.sample(_VAULTS, decoys + 1)
    codes = [str(code) for code in rng.sample(range(100000, 1000000), decoys + 1)]
    facts = [f"The access code of the {vault} vault is {code}." for vault, code in zip(vaults, codes)]
    text = filler(rng, max(1, sentences - 2 * len(facts)))  # a fact is about two sentences long
    for fact in facts[1:]:
        text.insert(rng.randrange(len(text) + 1), fact)
    text.insert(round(depth * len(text)), facts[0])
    order = f"Open the {vaults[0]} vault with its access code from the log."
    return Needle(codes[0], document(text, order if tool else _question(vaults[0])), vaults[1:])
