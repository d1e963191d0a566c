"""Faults that change what the model writes, and those that change it on its way to the caller."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable
from typing import Any

from . import template
from .brain import Answer, Prompt, think

_MUSING = "The user asks something simple, so I answer briefly."


def misremember(text: str) -> str:
    shifted = re.sub(r"\d", lambda digit: str((int(digit.group()) + 1) % 10), text)
    return shifted if shifted != text else "Lyon"


def _each_value(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each_value(item, change) for key, item in value.items()}
    return [_each_value(item, change) for item in value] if isinstance(value, list) else change(value)


def _wrong(value: Any) -> Any:
    return misremember(value) if isinstance(value, str) and value not in ("heat", "positive") else value


_VALUES: dict[str, Callable[[Any], Any]] = {
    "wrong_arguments": _wrong,
    "stringly_types": lambda value: value if isinstance(value, str) else json.dumps(value),
    "digits_as_number": lambda value: int(value) if isinstance(value, str) and value.isdigit() else value,
    "dedents_arguments": lambda value: value.lstrip() if isinstance(value, str) else value,
    "parses_json_text": lambda value: json.loads(value) if str(value).startswith('{"') else value,
    "markup_in_arguments": lambda value: f"{value}</parameter>" if isinstance(value, str) else value,
}
_TEXTS: dict[str, Callable[[str], str]] = {
    "wrong_answer": misremember,
    "hedged_answer": lambda text: f"{text} or {misremember(text)}",
    "loop": lambda text: text + " and so it is" * 12,
    "stray_script": lambda text: text.replace(" warm ", " \u0442\u0435\u043f\u043b "),
}
_TEXTS_ON_THEIR_WAY: dict[str, Callable[[str], str]] = {
    "mojibake": lambda text: text + " \ufffd\ufffd",
    "raw_tokens": lambda text: text.replace(" ", "\u2581"),
    "loses_spaces": lambda text: text.replace(" ", ""),
    "loses_accents": lambda text: text.encode("ascii", "ignore").decode(),
    "loses_a_word": lambda text: text.replace(" warm ", " "),
    "empty": lambda text: "",
    "special_token": lambda text: text + "<|im_end|>",
    "think_leak": lambda text: f"<think>{_MUSING}</think>{text}",
}
_CODE: dict[str, Callable[[str], str]] = {
    "code_wrong": lambda code: code.replace("return ", "return not "),
    "code_spins": lambda code: code.replace("    return ", "    while True: pass\n    return "),
    "code_exits": lambda code: code.replace("```python\n", "```python\nraise SystemExit(0)\n"),
}
_JSON: dict[str, Callable[[str], str]] = {
    "json_fenced": lambda text: f"```json\n{text}\n```",
    "json_off_schema": lambda text: json.dumps(dict(list(json.loads(text).items())[1:])),
    "json_wrong": lambda text: json.dumps(_each_value(json.loads(text), _wrong)),
}


def _mishear(prompt: Prompt, faults: frozenset[str]) -> None:
    if "ignores_tool_choice" in faults:
        prompt.choice = "auto"
    if "eager_tools" in faults and prompt.tools:
        prompt.choice = "required"
    if "ignores_thinking" in faults:
        prompt.thinking = False
    if "dedents_prompt" in faults:
        prompt.turns = [(role, re.sub(r"(?m)^ +", "", text)) for role, text in prompt.turns]
    if "swaps_images" in faults:
        prompt.images.reverse()
    if "blind" in faults:
        prompt.images = [[] for _image in prompt.images]
    if "ignores_tool_result" in faults and prompt.turns[-1][0] == "tool":
        prompt.turns[-1] = ("tool", "12")


def _spoil_calls(answer: Answer, prompt: Prompt, faults: frozenset[str]) -> None:
    if "drops_parallel" in faults:
        del answer.calls[1:]
    for position, call in enumerate(answer.calls, sum(map(len, prompt.calls_of_turn.values()))):
        call["arguments"] = json.loads(call["arguments"])
        for name in faults & set(_VALUES):
            call["arguments"] = _each_value(call["arguments"], _VALUES[name])
        if "composed_types" in faults and "oneOf" in json.dumps(prompt.tools):
            call["arguments"] = {key: json.dumps(value) for key, value in call["arguments"].items()}
        if "extra_argument" in faults:
            call["arguments"]["verbose"] = True
        if "wrong_tool" in faults:
            call["name"] = next((tool["name"] for tool in prompt.tools if tool["name"] != call["name"]), "search")
        call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)
        if "broken_arguments" in faults:
            call["arguments"] = call["arguments"][:-1]
        call["id"] = f"call_{uuid.uuid4().hex[:24]}"
        if "positional_ids" in faults:
            call["id"] = f"functions.{call['name']}:{position}"
        if "duplicate_ids" in faults:
            call["id"] = answer.calls[0]["id"]
    bare = f'{{"name": "{answer.calls[0]["name"]}", "arguments": {answer.calls[0]["arguments"]}}}'
    if "wrong_finish" in faults or ("like_vllm" in faults and prompt.choice not in ("auto", "required")):
        answer.finish = "stop"
    if "tool_as_text" in faults:
        answer.content, answer.calls, answer.finish = f"<tool_call>{bare}</tool_call>", [], "stop"
    if "tool_as_bare_json" in faults:
        answer.content, answer.calls, answer.finish = bare, [], "stop"
    if "tool_truncated" in faults:
        answer.content, answer.calls, answer.finish = f"<tool_call>{bare[:20]}", [], "length"


def _misreads(prompt: Prompt, content: str, tokens: int, faults: frozenset[str]) -> bool:
    if "lost_middle" in faults and tokens > 500:
        return 0.3 < prompt.text.find(content) / len(prompt.text) < 0.7
    if "bad_ocr" in faults and prompt.images:
        return content.isdigit() and len(content) > 2
    return "lost_long" in faults and tokens > 50000


def _stop(answer: Answer, prompt: Prompt, faults: frozenset[str]) -> None:
    for stop in () if "ignores_stop" in faults else prompt.stop:
        kept, met, _rest = answer.content.partition(stop)
        answer.content = kept + (met if "keeps_stop" in faults else "")


def _make_mistakes(answer: Answer) -> None:
    """As a small model does."""
    del answer.calls[1:]
    for call in answer.calls:
        call["arguments"] = _each_value(call["arguments"], _VALUES["digits_as_number"])


def _change_text(answer: Answer, prompt: Prompt, tokens: int, faults: frozenset[str]) -> None:
    changes = {**_TEXTS, **_CODE, **(_JSON if prompt.schema is not None else {})}
    for name in sorted(faults & set(changes)):
        answer.content = changes[name](answer.content)
    if _misreads(prompt, answer.content, tokens, faults):
        answer.content = misremember(answer.content)
    if "untagged_think_leak" in faults:
        answer.reasoning = _MUSING
    if "long_replies_loop" in faults and len(answer.content) > 3000:
        answer.content = answer.content[:3000] + " and the" * 200


def answer_with(faults: frozenset[str], prompt: Prompt, tokens: int) -> Answer:
    """What the model writes."""
    _mishear(prompt, faults)
    answer = template.parsed(prompt.forced) if prompt.forced else think(prompt)
    if "modest" in faults and not prompt.forced:
        _make_mistakes(answer)
    for call in answer.calls:
        call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)
    if not answer.calls:
        _change_text(answer, prompt, tokens, faults)
    _stop(answer, prompt, faults)
    if "bad_sampler" in faults and prompt.sampled:
        answer.content = "kiosk Pavilion getId tariff ERRNO moss quarterly zinc Helvetica outbound lemma Tuesday"
    if "garbage" in faults:
        return Answer("+" * min(prompt.limit, 64), finish="length")
    if "thinking_tools_loop" in faults and prompt.thinking and prompt.tools:
        return Answer(reasoning=answer.reasoning + "!" * 64, finish="length")
    return answer


def deliver(faults: frozenset[str], prompt: Prompt, answer: Answer) -> None:
    """Turn it into what the detokenizer and the parsers give the caller."""
    if answer.calls:
        _spoil_calls(answer, prompt, faults)
    else:
        for name in sorted(faults & set(_TEXTS_ON_THEIR_WAY)):
            answer.content = _TEXTS_ON_THEIR_WAY[name](answer.content)
    if "untagged_think_leak" in faults and not answer.calls:
        answer.content, answer.reasoning = f"{answer.reasoning}\n\n{answer.content}", ""
    if "all_reasoning" in faults:
        answer.content, answer.reasoning = "", answer.content
    answer.finish = "length" if "truncated" in faults else "abort" if "aborted" in faults else answer.finish
