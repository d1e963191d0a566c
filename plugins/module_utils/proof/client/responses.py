"""Reading the Responses API's replies, whole and streamed."""

from __future__ import annotations

import time
from typing import Any

from .reply import Call, Reply, malformed, read_object, take
from .stream import broken

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def _texts(item: dict[str, Any], key: str, kind: str) -> str:
    parts = take(item, key, "array") or ()
    return "".join(
        take(part, "text", "string", required=True) for part in parts if take(part, "type", "string") == kind
    )


def read_response(reply: Reply, body: dict[str, Any]) -> None:
    status = take(body, "status", "string", required=True)
    reply.model = take(body, "model", "string")
    for item in take(body, "output", "array", required=True):
        kind = take(item, "type", "string", required=True)
        if kind == "message":
            if item.get("role") != "assistant":
                raise malformed("role 'assistant'", item)
            reply.content += _texts(item, "content", "output_text")
        elif kind == "reasoning":
            reply.reasoning += _texts(item, "content", "reasoning_text") or _texts(item, "summary", "summary_text")
        elif kind == "function_call":
            reply.calls.append(
                Call(*(take(item, key, "string", required=True) for key in ("call_id", "name", "arguments")))
            )
    reply.finish = {"completed": "tool_calls" if reply.calls else "stop", "incomplete": "length"}.get(status, status)
    usage = take(body, "usage", "object") or {}
    reply.prompt_tokens = take(usage, "input_tokens", "integer")
    reply.output_tokens = take(usage, "output_tokens", "integer")


class ResponseStream:
    """What a client shows as it streams must be what the closing event says."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self._created = False
        self._items: set[int] = set()
        self._text = ""
        self._arguments: dict[int, str] = {}

    def add(self, data: str) -> bool:
        if data.strip() == "[DONE]":
            return True
        event = read_object(data)
        kind = take(event, "type", "string", required=True)
        self._created = self._created or kind == "response.created"
        if not self._created:
            raise broken("response.created first", kind)
        if kind == "response.output_item.added":
            self._items.add(take(event, "output_index", "integer", required=True))
        elif kind.endswith(".delta"):
            self.reply.arrivals.append(time.monotonic())
            self._add_delta(kind, event)
        elif kind in _ENDINGS:
            read_response(self.reply, take(event, "response", "object", required=True))
        return kind in _ENDINGS

    def _add_delta(self, kind: str, event: dict[str, Any]) -> None:
        index, delta = take(event, "output_index", "integer", True), take(event, "delta", "string", True)
        if index not in self._items:
            raise broken("response.output_item.added before the item's deltas", event)
        if kind == "response.output_text.delta":
            self._text += delta
        elif kind == "response.function_call_arguments.delta":
            self._arguments[index] = self._arguments.get(index, "") + delta

    def close(self) -> None:
        if not self.reply.finish:
            raise broken("response.completed", "the end of the stream without it")
        if self._text.strip() != self.reply.content.strip():
            raise broken(f"deltas that add up to {self.reply.content!r}", self._text)
        final = [_squeezed(made.arguments) for made in self.reply.calls]
        if self._arguments and [_squeezed(text) for text in self._arguments.values()] != final:
            raise broken(f"deltas that add up to {self.reply.shown()}", list(self._arguments.values()))


def _squeezed(arguments: str) -> str:
    return "".join(arguments.split())
