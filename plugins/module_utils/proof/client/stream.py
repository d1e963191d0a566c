"""Server-sent events, and the reassembly of a streamed chat completion."""

from __future__ import annotations

import codecs
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ...sglang import knobs
from .fault import Fault
from .reply import Call, Reply, malformed, note_usage, read_object, reasoning_of, take

_LINE_END = re.compile(r"\r\n|\n|\r")


def broken(expected: str, got: Any) -> Fault:
    return Fault(expected, got, "the stream is broken, so OpenAI clients cannot rely on it")


def _lines(pieces: Iterable[bytes]) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    rest, after_return = "", False
    for piece in pieces:
        try:
            text = decoder.decode(piece)
        except UnicodeDecodeError:
            raise malformed("UTF-8", piece.decode(errors="replace")) from None
        if not text:
            continue
        lines = _LINE_END.split(text.removeprefix("\n") if after_return else text)
        after_return = text.endswith("\r")
        lines[0] = rest + lines[0]
        rest = lines.pop()
        yield from lines


def events(pieces: Iterable[bytes]) -> Iterator[str]:
    """The data of each event, wherever the network cut the bytes. As in any client, an unfinished event is lost."""
    data: list[str] = []
    for line in _lines(pieces):
        name, _colon, value = line.partition(":")
        if name == "data":
            data.append(value.removeprefix(" "))
        elif not line:
            if any(data):
                yield "\n".join(data)
            data = []


class ChatStream:
    """Builds a Reply from chunks by the rules of the official clients."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self._id: str | None = None
        self._role: str | None = None
        self._calls: dict[int, Call] = {}
        self._typed: set[int] = set()
        self._done = False

    def add(self, data: str) -> bool:
        """Take one event, and say whether it was the last."""
        if data.strip() == "[DONE]":
            self._done = True
            return True
        chunk = read_object(data)
        self._id = self._id or chunk.get("id")
        if chunk.get("id") and chunk["id"] != self._id:
            raise broken(f"every chunk with id {self._id}", chunk)
        self.reply.model = take(chunk, "model", "string") or self.reply.model
        note_usage(self.reply, chunk)
        for choice in take(chunk, "choices", "array", required=not chunk.get("usage")) or ():
            if take(choice, "index", "integer"):
                raise malformed("only choice 0", chunk)
            self._add_delta(take(choice, "delta", "object") or {})
            finish = take(choice, "finish_reason", "string")
            if finish and self.reply.finish not in (None, finish):
                raise broken("one finish_reason", [self.reply.finish, finish])
            self.reply.finish = finish or self.reply.finish
        return False

    def _add_delta(self, delta: dict[str, Any]) -> None:
        self._role = take(delta, "role", "string") or self._role
        content, reasoning = take(delta, "content", "string") or "", reasoning_of(delta)
        parts = take(delta, "tool_calls", "array") or ()
        if not (content or reasoning or parts):
            return
        if self.reply.finish:
            raise broken("nothing after finish_reason", delta)
        self.reply.arrivals.append(time.monotonic())
        self.reply.content += content
        self.reply.reasoning += reasoning
        for part in parts:
            index = take(part, "index", "integer", required=True)
            call = self._calls.setdefault(index, Call())
            call_id = take(part, "id", "string")
            if call_id and call.id not in ("", call_id):
                raise Fault("an index for each call", part, f"two calls share one index: check {knobs.TOOL_CALLS}")
            if part.get("type") == "function":
                self._typed.add(index)
            function = take(part, "function", "object") or {}
            call.id = call_id or call.id
            call.name += take(function, "name", "string") or ""
            call.arguments += take(function, "arguments", "string") or ""
        self.reply.calls = [self._calls[index] for index in sorted(self._calls)]

    def close(self) -> None:
        if not self.reply.finish:
            raise broken("a finish_reason", f"the end of the stream after {self.reply.shown()!r}")
        if not self._done:
            raise broken("[DONE]", "the end of the stream without it")
        if self._role != "assistant":
            raise malformed("role 'assistant' in a delta", self._role)
        if sorted(self._calls) != list(range(len(self._calls))):
            raise Fault("indexes from 0 up", sorted(self._calls), f"calls are misnumbered: check {knobs.TOOL_CALLS}")
        if self._typed != set(self._calls):
            raise malformed("tool calls of type 'function'", self.reply.shown())
