"""Checking the load and the limits that the user asks for."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.comparison import Load
from ...module_utils.model.specs import ServiceSpec
from ..inventory import values
from ..inventory.problems import Problems
from ..inventory.source import text_file
from .verdict import LIMITS

MOST_CALLERS = 512
_LEAST = {"prompt_tokens": 64, "output_tokens": 8, "requests": 1, "repeats": 2, "timeout": 1}
_OURS = ("model", "stream", "stream_options", "n")  # of a user's request


def load_of(options: Mapping[str, Any], service: ServiceSpec, folders: Sequence[Path], problems: Problems) -> Load:
    for name, least in _LEAST.items():
        if options[name] < least:
            problems.error(f"compare_{name}", f"It is {options[name]:g}. Give at least {least}.")
    concurrency, prompts = sorted(set(options["concurrency"])), []
    if not concurrency or concurrency[0] < 1 or concurrency[-1] > MOST_CALLERS:
        problems.error("compare_concurrency", f"List numbers of callers from 1 to {MOST_CALLERS}, as [1, 8, 64].")
    with problems.at("compare_prompts"):
        prompts = [] if options["prompts"] is None else _prompts(options["prompts"], folders)
    gate = service["gates"]["health"]
    return Load(
        concurrency=concurrency,
        requests=options["requests"],
        repeats=options["repeats"],
        prompt_tokens=options["prompt_tokens"],
        output_tokens=options["output_tokens"],
        prompts=prompts,
        fields={name: gate[name] for name in ("thinking", "extra_body")},
        timeout=options["timeout"],
    )


def limits_of(written: Any, problems: Problems) -> dict[str, float]:
    limits: dict[str, float] = {}
    for name, value in values.fields(written, LIMITS, problems, "compare_limits").items():
        with problems.at(f"compare_limits.{name}"):
            limits[name] = values.number(value)
            if limits[name] <= 0:
                raise HearthError("Give a number above 0.")
    return limits


def _prompts(written: Any, folders: Sequence[Path]) -> list[dict[str, Any]]:
    if isinstance(written, str):
        lines = enumerate(text_file(written, folders)["content"].split("\n"), 1)
        bodies = [_body(_parsed(line, number), f"Line {number}") for number, line in lines if line.strip()]
    else:
        bodies = [_body(each, f"Prompt {number}") for number, each in enumerate(values.items(written), 1)]
    if not bodies:
        raise HearthError("It holds no prompt. Add some, or remove it to have them made up.")
    return bodies


def _parsed(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise HearthError(f'Line {number} is not JSON. Write one on each line, as {{"prompt": "Hello"}}.') from None


def _body(item: Any, which: str) -> dict[str, Any]:
    body = {"prompt": item} if isinstance(item, str) else dict(item) if isinstance(item, dict) else {}
    if isinstance(body.get("prompt"), str) and body["prompt"] and "messages" not in body:
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    if not (isinstance(body.get("messages"), list) and body["messages"]):
        raise HearthError(f"{which} is no prompt. Give a text, or a mapping with `prompt` or `messages`.")
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    return {key: value for key, value in body.items() if key not in _OURS}
