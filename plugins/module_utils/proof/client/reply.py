"""One reply, however it travelled, and the reading of an unstreamed chat completion."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from ...sglang.testimony import EXTENSION, OUTPUT_IDS, PROMPT_IDS, TIERS
from .fault import BadStatus, Fault
from .tokenizer import Markers
from .values import is_type


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    content: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0  # also where the server reports none
    host_tokens: int | None = None  # of the prefix, restored from host memory or storage; None if not reported
    started: float = 0.0
    arrivals: list[float] = field(default_factory=list)  # when each piece of a stream came
    markers: Markers = field(default_factory=Markers)  # of the model that made it
    prompt_ids: list[int] = field(default_factory=list)
    output_ids: list[int] = field(default_factory=list)
    prompt: str = ""  # what the model was shown, by those ids
    written: str = ""  # what it wrote, before any parser
    server_is_cleared: bool = False  # the ids show that the server passed both on faithfully

    def shown(self) -> Any:
        """What a person should see of this reply in a failure."""
        return [f"{call.name}({call.arguments})" for call in self.calls] or self.content or "no text and no call"


class Miss(Fault):
    """A wrong answer that may be the model's own. The advice names a setting, and is dropped if it is."""

    def __init__(self, reply: Reply, expected: Any, got: Any, what: str, advice: str = "") -> None:
        super().__init__(expected, got, f"{what}: {advice}" if advice else what)
        self.reply = reply
        self.what = what

    @property
    def is_the_models(self) -> bool:
        return self.reply.server_is_cleared


def malformed(expected: str, got: Any) -> Fault:
    return Fault(expected, got, "the reply is malformed, so OpenAI clients cannot read it")


def take(holder: Any, key: str, kind: str, required: bool = False) -> Any:
    """A field of the right JSON type. Absent and null are the same."""
    if not isinstance(holder, dict):
        raise malformed(f"an object with '{key}'", holder)
    value = holder.get(key)
    if (required or value is not None) and not is_type(value, kind):
        raise malformed(f"'{key}' of type {kind}", holder)
    return value


def read_object(data: bytes | str) -> dict[str, Any]:
    """Parse a body or an event, which may turn out to be an error under status 200."""
    try:
        value = json.loads(data if isinstance(data, str) else data.decode())
    except (ValueError, RecursionError):
        raise malformed("JSON", data if isinstance(data, str) else data.decode(errors="replace")) from None
    if not isinstance(value, dict):
        raise malformed("a JSON object", value)
    if value.get("error") or "error" in (value.get("object"), value.get("type")):
        raise Fault("an answer", value, "the server sent an error under status 200")
    return value


def status_fault(path: str, status: int, body: bytes) -> BadStatus:
    if status in (401, 403):
        cause = "the server refused the key: check api_key"
    elif status in (404, 405):
        cause = f"the server has no {path}, or not this model: check url and model"
    elif status in (429, 503):
        cause = "the server is not ready, or is overloaded"
    elif status >= 500:
        cause = "the server failed: read its journal"
    elif status >= 400:
        cause = "the server refused a valid request, and its reply says why"
    else:
        cause = "the server redirects or sends no reply: give the final url"
    return BadStatus(path, status, body.decode(errors="replace"), cause)


def reasoning_of(message: Any) -> str:
    return take(message, "reasoning_content", "string") or take(message, "reasoning", "string") or ""


def note_usage(reply: Reply, body: dict[str, Any]) -> None:
    usage = take(body, "usage", "object")
    if usage:
        reply.prompt_tokens = take(usage, "prompt_tokens", "integer", required=True)
        reply.output_tokens = take(usage, "completion_tokens", "integer", required=True)
        cached = take(take(usage, "prompt_tokens_details", "object") or {}, "cached_tokens", "integer") or 0
        reply.cached_tokens = max(reply.cached_tokens, cached)
    extension = take(body, EXTENSION, "object") or {}
    reply.prompt_ids = take(extension, PROMPT_IDS, "array") or reply.prompt_ids
    for ids_of_choice in take(extension, OUTPUT_IDS, "array") or ():
        reply.output_ids = ids_of_choice
    tiers = take(extension, TIERS, "object")
    if tiers:
        reply.host_tokens = sum(take(tiers, tier, "integer") or 0 for tier in ("host", "storage"))
        reply.cached_tokens = max(reply.cached_tokens, reply.host_tokens + (take(tiers, "device", "integer") or 0))


def read_chat(reply: Reply, body: dict[str, Any]) -> None:
    choices = take(body, "choices", "array", required=True)
    if len(choices) != 1:
        raise malformed("one choice", body)
    message = take(choices[0], "message", "object", required=True)
    if message.get("role") != "assistant":
        raise malformed("role 'assistant'", message)
    reply.model = take(body, "model", "string")
    reply.content = take(message, "content", "string") or ""
    reply.reasoning = reasoning_of(message)
    reply.finish = take(choices[0], "finish_reason", "string")
    for call in take(message, "tool_calls", "array") or ():
        function = take(call, "function", "object", required=True)
        if call.get("type") != "function":
            raise malformed("a tool call of type 'function'", call)
        name, arguments = (take(function, key, "string", required=True) for key in ("name", "arguments"))
        reply.calls.append(Call(take(call, "id", "string") or "", name, arguments))
    note_usage(reply, body)
