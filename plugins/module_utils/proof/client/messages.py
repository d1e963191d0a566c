"""Reading the replies of Anthropic's Messages API, whole and streamed."""

from __future__ import annotations

import json
import time
from typing import Any

from .reply import Call, Reply, malformed, read_object, take
from .stream import broken

_FINISH = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


def read_message(reply: Reply, body: dict[str, Any]) -> None:
    if body.get("role") != "assistant":
        raise malformed("role 'assistant'", body)
    reply.model = take(body, "model", "string")
    for block in take(body, "content", "array", required=True):
        _add_block(reply, block)
    _note_ending(reply, take(body, "stop_reason", "string"), take(body, "usage", "object") or {})


def _add_block(reply: Reply, block: Any) -> None:
    kind = take(block, "type", "string", required=True)
    if kind == "text":
        reply.content += take(block, "text", "string", required=True)
    elif kind == "thinking":
        reply.reasoning += take(block, "thinking", "string", required=True)
    elif kind == "tool_use":
        arguments = json.dumps(take(block, "input", "object", required=True), ensure_ascii=False)
        reply.calls.append(Call(take(block, "id", "string", True), take(block, "name", "string", True), arguments))


def _note_ending(reply: Reply, reason: str | None, usage: dict[str, Any]) -> None:
    reply.finish = _FINISH.get(reason or "", reason)
    reply.output_tokens = take(usage, "output_tokens", "integer")


class MessageStream:
    """Builds a Reply from events by the rules of the official clients."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self._started = False
        self._stopped = False
        self._blocks: list[str] = []  # their types
        self._arguments = ""  # of the last call

    def add(self, data: str) -> bool:
        event = read_object(data)
        kind = take(event, "type", "string", required=True)
        if kind == "message_start":
            read_message(self.reply, take(event, "message", "object", required=True))
            self._started = True
        elif not self._started and kind != "ping":
            raise broken("message_start first", kind)
        elif kind == "content_block_start":
            block = take(event, "content_block", "object", required=True)
            _add_block(self.reply, block)
            self._blocks.append(block["type"])
            self._arguments = ""
        elif kind == "content_block_delta":
            self._add_delta(event)
        elif kind == "message_delta":
            reason = take(take(event, "delta", "object", required=True), "stop_reason", "string")
            _note_ending(self.reply, reason, take(event, "usage", "object") or {})
        self._stopped = kind == "message_stop"
        return self._stopped

    def _add_delta(self, event: dict[str, Any]) -> None:
        """A delta that is not of its block's type, such as a signature, adds nothing."""
        delta = take(event, "delta", "object", required=True)
        if not self._blocks or take(event, "index", "integer", required=True) != len(self._blocks) - 1:
            raise broken("a delta of the block that is open", event)
        self.reply.arrivals.append(time.monotonic())
        if self._blocks[-1] == "text":
            self.reply.content += take(delta, "text", "string") or ""
        elif self._blocks[-1] == "thinking":
            self.reply.reasoning += take(delta, "thinking", "string") or ""
        elif self._blocks[-1] == "tool_use":
            self._arguments += take(delta, "partial_json", "string") or ""
            self.reply.calls[-1].arguments = self._arguments or "{}"

    def close(self) -> None:
        if not (self._stopped and self.reply.finish):
            raise broken("a stop_reason and message_stop", "the end of the stream without them")
