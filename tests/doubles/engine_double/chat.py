"""The wire forms of chat completions and plain completions."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from . import template, vocabulary
from .brain import Prompt, think
from .core import Engine, Output, Refusal
from .eyes import look
from .prefixes import tokenize

Event = tuple[int, Any]  # the tokens that it took to make, and its data


def add_turn(prompt: Prompt, role: str, content: Any) -> None:
    texts = []
    for part in content if isinstance(content, list) else [{"text": content or ""}]:
        if "image_url" in part:
            image = part["image_url"]
            prompt.images.append(look(image if isinstance(image, str) else image["url"]))
        prompt.videos += "video_url" in part
        texts.append(part.get("text", ""))
    prompt.turns.append((role, "".join(texts)))


def set_tools(prompt: Prompt, body: dict[str, Any]) -> None:
    prompt.tools = [tool.get("function", tool) for tool in body.get("tools") or ()]
    choice = body.get("tool_choice") or "auto"
    prompt.choice = choice if isinstance(choice, str) else choice.get("function", choice)["name"]


def wants_thinking(engine: Engine, body: dict[str, Any]) -> bool:
    switches = {**(engine.settings["default_chat_template_kwargs"] or {}), **(body.get("chat_template_kwargs") or {})}
    return bool(switches.get("enable_thinking"))


class Chat:
    def __init__(self, engine: Engine, body: dict[str, Any]) -> None:
        self.engine, self.body, self.faults = engine, body, engine.faults
        model = "another-model" if "fallback_model" in self.faults else body.get("model", engine.name)
        self.head = {"id": uuid.uuid4().hex, "created": int(time.time()), "model": model}
        self.reasoning_key = "reasoning" if "like_vllm" in self.faults else "reasoning_content"

    def prompt(self) -> Prompt:
        body, adapter = self.body, self.engine.adapter(self.body)
        if not body["messages"]:
            raise Refusal(400, "Messages cannot be empty.")
        prompt = Prompt([], body.get("max_completion_tokens") or body.get("max_tokens") or 0, adapter=adapter)
        for message in body["messages"]:
            content = message.get("content")
            if isinstance(content, list) and f"drops_{message['role']}_parts" in self.faults:
                content = content[-1:] if message["role"] == "user" else ""
            if message["role"] == "developer" and "drops_developer" in self.faults:
                continue
            add_turn(prompt, message["role"], content)
            prompt.calls_of_turn[len(prompt.turns) - 1] = [call["function"] for call in message.get("tool_calls") or ()]
        set_tools(prompt, body)
        form = body.get("response_format") or {}
        if form.get("type") in ("json_schema", "json_object"):
            prompt.schema = form.get("json_schema", {}).get("schema", {})
        if body.get("ebnf"):  # only a grammar of one literal
            prompt.forced = json.loads(body["ebnf"].removeprefix("root ::= "))
        prompt.thinking = wants_thinking(self.engine, body)
        stop = body.get("stop") or []
        prompt.stop, prompt.sampled = [stop] if isinstance(stop, str) else stop, body.get("temperature") != 0
        return prompt

    def _tail(self, output: Output) -> dict[str, Any]:
        cached = sum(output.cached.values())
        reported = cached and (self.engine.settings.get("enable_cache_report") or "like_vllm" in self.faults)
        usage = {
            "prompt_tokens": output.prompt_tokens,
            "total_tokens": output.prompt_tokens + output.output_tokens,
            "completion_tokens": output.output_tokens,
            "prompt_tokens_details": {"cached_tokens": cached} if reported else None,
        }
        tail: dict[str, Any] = {} if "no_usage" in self.faults else {"usage": usage}
        extension: dict[str, Any] = {}
        if self.body.get("return_cached_tokens_details") and cached and "like_vllm" not in self.faults:
            extension["cached_tokens_details"] = output.cached
        if self._gives("return_input_ids_in_sglext"):
            extension["input_ids"] = vocabulary.encode(template.shown(output.prompt))
        if self._gives("return_output_ids_in_sglext"):
            extension["output_ids"] = [vocabulary.encode(output.written)]
        return {**tail, "sglext": extension} if extension else tail

    def _gives(self, ids: str) -> bool:
        return bool(self.body.get(ids)) and self.faults.isdisjoint(("like_vllm", "no_token_ids"))

    def whole(self, output: Output) -> dict[str, Any]:
        answer = output.answer
        message = {"role": "assistant", "content": answer.content, self.reasoning_key: answer.reasoning or None}
        if "like_vllm" in self.faults:
            message.update(content=answer.content or None, tool_calls=[])
        if answer.calls:
            message["tool_calls"] = [_call(index, call, call["arguments"]) for index, call in enumerate(answer.calls)]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": answer.finish}
        return {**self.head, "object": "chat.completion", "choices": [choice], **self._tail(output)}

    def _chunk(self, delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return {**self.head, "object": "chat.completion.chunk", "choices": [choice]}

    def _call_parts(self, index: int, call: dict[str, Any]) -> Iterator[dict[str, Any]]:
        index = 0 if "stream_same_index" in self.faults else index
        name = call["name"] if "stream_repeats_name" in self.faults else None
        parts = [_call(index, call, "")]
        parts += [_call(index, {"id": None, "name": name}, token) for token in tokenize(call["arguments"])]
        for part in parts:
            if "stream_no_index" in self.faults:
                del part["index"]
            yield part

    def events(self, output: Output) -> Iterator[Event]:
        answer = output.answer
        yield 0, self._chunk({"role": "assistant", "content": ""})
        for token in tokenize(answer.reasoning):
            yield 1, self._chunk({self.reasoning_key: token})
        for token in tokenize(answer.content[:-1] if "stream_drops_text" in self.faults else answer.content):
            yield 1, self._chunk({"content": token})
        for index, call in enumerate(answer.calls):
            for part in self._call_parts(index, call):
                yield 1, self._chunk({"tool_calls": [part]})
        if "stream_no_finish" not in self.faults:
            yield 0, self._chunk({}, answer.finish)
        if (self.body.get("stream_options") or {}).get("include_usage"):
            yield 0, {**self._chunk({}), "choices": [], **self._tail(output)}
        if "stream_no_done" not in self.faults:
            yield 0, "[DONE]"


def _call(index: int, call: dict[str, Any], arguments: str) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": arguments}
    return {"id": call["id"], "index": index, "type": "function", "function": function}


class Completion(Chat):
    def prompt(self) -> Prompt:
        adapter = self.engine.adapter(self.body)
        return Prompt([("user", str(self.body["prompt"]))], self.body.get("max_tokens") or 16, adapter=adapter)

    def _chunk(self, delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "text": delta.get("content", ""), "logprobs": None, "finish_reason": finish}
        return {**self.head, "object": "text_completion", "choices": [choice]}

    def _with_ids(self, chunk: dict[str, Any], output: Output) -> dict[str, Any]:
        if self._gives("return_token_ids"):
            prompt_ids = vocabulary.encode(output.prompt.text)
            chunk["choices"][0].update(prompt_token_ids=prompt_ids, token_ids=vocabulary.encode(output.written))
        return chunk

    def whole(self, output: Output) -> dict[str, Any]:
        chunk = self._chunk({"content": output.answer.content}, output.answer.finish)
        return {**self._with_ids(chunk, output), **self._tail(output)}

    def events(self, output: Output) -> Iterator[Event]:
        for number, (cost, chunk) in enumerate(super().events(output)):
            yield cost, chunk if number else self._with_ids(chunk, output)


def score(engine: Engine, body: dict[str, Any]) -> dict[str, Any]:
    """The label that the model would write next gets nearly all."""
    rows = []
    for item in body["items"]:
        likeliest = think(Prompt([("user", body["query"] + item)], 1)).content
        labels = [vocabulary.decode([label]).strip() for label in body["label_token_ids"]]
        rows.append(
            [0.99 if label == likeliest and "scores_constant" not in engine.faults else 0.01 for label in labels]
        )
    return {"scores": rows, "model": body["model"], "object": "scoring"}
