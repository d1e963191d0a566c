"""Asking a server for tokens and their log-probabilities."""

from __future__ import annotations

import math
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ...model.fidelity import Ids, Sample
from ...sglang import scoring
from ...sglang.routes import DETOKENIZE, TOKENIZE
from ..client.fault import BadStatus, Fault, NotApplicable, clip
from ..client.reply import malformed, take
from ..client.session import Session, user
from ..client.values import is_type
from . import prompts

# Each scored token takes a row of logits as wide as the vocabulary, from memory that a serving engine has little of.
# So requests score no more than this, one at a time.
WINDOW = 256
_SHORTEST_LONG_PROMPT = 64
_NOT_OFFERED = (400, 404, 405, 422, 501)


class Drawn(NamedTuple):
    sample: Sample
    decoded: list[list[float]]  # what decoding gave each token of each reply


def halfway(reply: list[Any]) -> int:
    """Where the part begins that is scored behind a cached prefix."""
    return len(reply) // 2


def _namespace() -> str:
    return f"hearth-{secrets.token_hex(8)}"


class Scorer:
    def __init__(self, session: Session) -> None:
        """Raises NotApplicable if the server gives no log-probabilities."""
        self._session = session
        self._server = session.server
        self._model = session.target.model
        if session.target.routed:
            raise NotApplicable("the router does not pass on requests for log-probabilities")
        try:
            self.plain = self._tokens(scoring.text_request(self._model, prompts.PLAIN_TEXT))
            if len(self.plain) < 4:
                raise NotApplicable(f"the server gives no token ids at {TOKENIZE}")
            details = self._generate(scoring.scoring_request(self.plain[:4], _namespace(), 2))
        except BadStatus as fault:
            if fault.status not in _NOT_OFFERED:
                raise
            raise NotApplicable(f"the server gives no log-probabilities ({clip(fault.got, 200)})") from None
        if not (details.get(scoring.SCORED) and details.get(scoring.SAMPLED)):
            raise NotApplicable("the server gives no log-probabilities (its reply has none)")
        sizes = [self._server.context, self._server.says.device_pool_tokens()]
        self._room = min(filter(None, sizes), default=math.inf) - 16

    def _tokens(self, body: Mapping[str, Any]) -> Ids:
        return take(self._server.fetch(TOKENIZE, body), "tokens", "array") or []

    def _generate(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return take(self._server.fetch(scoring.GENERATE, body), scoring.DETAILS, "object") or {}

    def chat_ids(self, request: Mapping[str, Any]) -> Ids:
        """What the model would be shown. Empty if the engine does not say, or the template refuses the request."""
        try:
            return self._tokens({"model": self._model, **request})
        except BadStatus:  # a template may raise anything at a role or a tool that it does not know
            return []

    def text_of(self, ids: Ids) -> str:
        reply = self._server.fetch(DETOKENIZE, scoring.ids_request(self._model, ids))
        return str(take(reply, "text", "string", required=True))

    def draw(self) -> Drawn:
        """Have the model answer fresh prompts, all at once."""
        options = self._session.options
        asked = []
        for text in prompts.drawn(self._session.seed(), options["replies"]):
            ids = self.chat_ids({"messages": user(text)})
            asked.append(ids or self._tokens(scoring.text_request(self._model, f"{text}\n\n")))
        length = int(min(options["reply_tokens"], self._room - max(map(len, asked))))
        if length < 4:
            raise NotApplicable("the server's context leaves no room for a reply")
        namespace = _namespace()

        def answer(ids: Ids) -> tuple[Ids, list[float]]:
            details = self._generate(scoring.sampling_request(ids, namespace, length))
            tokens, figures = _read(take(details, scoring.SAMPLED, "array", required=True))
            if len(tokens) < length // 2:
                raise malformed(f"log-probabilities of {length} tokens", len(tokens))
            return tokens[:length], figures[:length]

        with ThreadPoolExecutor(min(len(asked), self._session.target.concurrency or len(asked))) as pool:
            answers = list(pool.map(answer, asked))
        long_tokens = int(min(options["long_tokens"], self._room))
        sample = Sample(prompts=asked, replies=[tokens for tokens, _figures in answers], long_tokens=long_tokens)
        return Drawn(sample, [figures for _tokens, figures in answers])

    def _score(self, ids: Ids, first: int, namespace: str) -> tuple[list[float], int]:
        """The figures from position `first` on, and how many tokens before it came from the cache."""
        found: list[float] = []
        hits = []
        for start in range(first, len(ids), WINDOW):
            part = ids[: start + WINDOW]
            details = self._generate(scoring.scoring_request(part, namespace, start))
            tokens, figures = _read(take(details, scoring.SCORED, "array", required=True)[1:])
            if tokens != part[start:]:
                raise Fault(part[start:], tokens, "the server scored other tokens than it was sent")
            found += figures
            hits.append(take(details, scoring.CACHED, "integer") or 0)
        return found, hits[0]

    def prefill(self, sample: Sample) -> list[list[float]]:
        """Each reply's figures, with nothing in the cache."""
        found = []
        for prompt, reply in zip(sample["prompts"], sample["replies"]):
            found.append(self._score(prompt + reply, len(prompt), _namespace())[0])
        return found

    def cached(self, sample: Sample) -> list[list[float]]:
        """The figures of each reply's second half, after all before it was put in the prefix cache."""
        found, hits = [], 0
        for prompt, reply in zip(sample["prompts"], sample["replies"]):
            ids, first, namespace = prompt + reply, len(prompt) + halfway(reply), _namespace()
            self._generate(scoring.plain_request(ids[: first - 1], namespace))
            figures, hit = self._score(ids, first, namespace)
            found.append(figures)
            hits += hit
        if not hits:
            raise NotApplicable("no prefix came from the cache")
        return found

    def long(self, sample: Sample) -> list[float]:
        """The figures of the long prompt's end. Empty if there is none, or it does not fit."""
        if not _SHORTEST_LONG_PROMPT <= sample["long_tokens"] <= self._room:
            return []
        ids, first = prompts.long_prompt(sample)
        return self._score(ids, first, _namespace())[0]


def _read(rows: list[Any]) -> tuple[Ids, list[float]]:
    """The tokens and the figures of rows that begin with a figure and a token."""
    tokens, figures = [], []
    for row in rows:
        if not (isinstance(row, list) and len(row) > 1 and is_type(row[1], "integer")):
            raise malformed("a log-probability and a token id", row)
        if not (is_type(row[0], "number") and math.isfinite(row[0])):
            raise Fault("finite log-probabilities", row[0], "a value is not finite: check `dtype` and the quantization")
        tokens.append(row[1])
        figures.append(round(row[0], 4))
    return tokens, figures
