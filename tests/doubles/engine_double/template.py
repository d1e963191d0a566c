"""The text that the model is shown and the text that it writes, with their markup."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .brain import Answer, Prompt

END_OF_TURN = "<|im_end|>"
_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def calls_as_text(calls: Iterable[Mapping[str, Any]]) -> str:
    objects = [f'{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}' for call in calls]
    return "\n".join(f"<tool_call>\n{each}\n</tool_call>" for each in objects)


def shown(prompt: Prompt) -> str:
    text = ""
    if prompt.tools and prompt.choice != "none":
        text = f"<|im_start|>system\nCall these within <tool_call> tags: {json.dumps(prompt.tools)}{END_OF_TURN}\n"
    for number, (role, content) in enumerate(prompt.turns):
        text += f"<|im_start|>{role}\n{content}{calls_as_text(prompt.calls_of_turn.get(number, ()))}{END_OF_TURN}\n"
    return f"{text}<|im_start|>assistant\n"


def written(answer: Answer) -> str:
    text = f"<think>{answer.reasoning}</think>" if answer.reasoning else ""
    text += answer.content + calls_as_text(answer.calls)
    return text if answer.finish == "length" else text + END_OF_TURN


def parsed(text: str) -> Answer:
    calls = [json.loads(found) for found in _CALL.findall(text)]
    return Answer(_CALL.sub("", text).strip(), calls=calls, finish="tool_calls" if calls else "stop")
