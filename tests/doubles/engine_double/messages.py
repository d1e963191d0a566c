"""The wire form of Anthropic's Messages API."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from typing import Any

from .brain import Prompt
from .chat import Event, add_turn, wants_thinking
from .core import Engine, Output, Refusal
from .prefixes import tokenize

_REASONS = {"tool_calls": "tool_use", "length": "max_tokens"}
_DELTAS = {"text": ("text_delta", "text"), "thinking": ("thinking_delta", "thinking")}


class Messages:
    def __init__(self, engine: Engine, body: dict[str, Any]) -> None:
        self.engine, self.body, self.faults = engine, body, engine.faults

    def prompt(self) -> Prompt:
        body = self.body
        if "no_messages" in self.faults:
            raise Refusal(404, "Not Found")
        prompt = Prompt([], body.get("max_tokens") or 0, adapter=self.engine.adapter(body))
        if body.get("system") and "messages_drop_system" not in self.faults:
            add_turn(prompt, "system", body["system"])
        for message in body["messages"]:
            content = message["content"]
            if isinstance(content, list) and content[0]["type"] == "tool_result":
                add_turn(prompt, "tool", content[0]["content"])
            else:
                add_turn(prompt, message["role"], content)
        prompt.tools = [{"name": tool["name"], "parameters": tool["input_schema"]} for tool in body.get("tools") or ()]
        prompt.thinking = bool(body.get("thinking")) or wants_thinking(self.engine, {})
        return prompt

    def count(self) -> dict[str, int]:
        return {"input_tokens": 1 if "counts_no_tokens" in self.faults else len(tokenize(self.prompt().text))}

    def whole(self, output: Output) -> dict[str, Any]:
        answer, blocks = output.answer, []
        if answer.reasoning:
            blocks.append({"type": "thinking", "thinking": answer.reasoning})
        if answer.content:
            blocks.append({"type": "text", "text": answer.content})
        for call in answer.calls:
            use = {"id": call["id"], "name": call["name"], "input": json.loads(call["arguments"])}
            blocks.append({"type": "tool_use", **use})
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "model": self.body["model"],
            "stop_reason": _REASONS.get(answer.finish, "end_turn"),
            "usage": {"input_tokens": output.prompt_tokens, "output_tokens": output.output_tokens},
        }

    def events(self, output: Output) -> Iterator[Event]:
        message = self.whole(output)
        reason = message.pop("stop_reason")
        opening = {**message, "content": [], "usage": {**message["usage"], "output_tokens": 0}}
        yield 0, {"type": "message_start", "message": opening}
        for index, block in enumerate(message["content"]):
            kind, key = _DELTAS.get(block["type"], ("input_json_delta", "partial_json"))
            text = block[key] if key in block else json.dumps(block["input"])
            blank = {key: ""} if key in block else {"input": {}}
            yield 0, {"type": "content_block_start", "index": index, "content_block": {**block, **blank}}
            for token in tokenize(text):
                yield 1, {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: token}}
            yield 0, {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": output.output_tokens}
        yield 0, {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        if "messages_unfinished" not in self.faults:
            yield 0, {"type": "message_stop"}
