"""The model: it works each answer out from the prompt, by rules."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from .eyes import Figure

_CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Germany": "Berlin"}
_FUNCTIONS = {
    "add": "def add(a, b):\n    return a + b",
    "count_vowels": "def count_vowels(text):\n    return sum(letter in 'aeiou' for letter in text.lower())",
    "unique": "def unique(items):\n    return list(dict.fromkeys(items))",
    "is_prime": "import math\n\ndef is_prime(n):\n    return n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1))",
}
# Where a sentence gives each argument of a tool, or each field of a JSON object.
_FIELDS = {
    "city": r"\bin ([A-Z]\w+)",
    "a": r"(-?\d+) and -?\d+",
    "b": r"-?\d+ and (-?\d+)",
    "degrees": r"(-?[\d.]+) degrees",
    "mode": r"in (\w+) mode",
    "quiet": r"quiet set to (\w+)",
    "parcel": r"parcel (\d+)",
    "title": r'titled "(.*?)"',
    "guests": r"guests (.*?)\.",
    "floor": r"floor (\d+)",
    "retries": r"(\d+) retries",
    "hosts": r"hosts (.*?)\.",
    "text": r":\n(.*)",
    "lines": r"(?s)```\n(.*)\n```",
    "name": r"([A-Z]\w+)(?: is \d+|'s)",
    "age": r"is (\d+) years",
    "price": r"costs ([\d.]+\d)",
    "paid": r"paid is (\w+)",
    "coupon": r"coupon is (\w+)",
    "sentiment": r"\b(love|hate)",
}
_CUES = {
    "get_weather": "weather",
    "maps-mcp__get-weather": "weather",
    "get_time": "time",
    "add_numbers": "add",
    "set_thermostat": "thermostat",
    "track_parcel": "track",
    "create_event": "event",
    "set_policy": "policy",
    "save_note": "note",
    "list_alarms": "alarms",
    "find_booking": "booking",
    "insert_lines": "insert",
    "open_vault": "open the",
}
_WORDS = (
    "flour water salt yeast dough rests rises slowly while the baker folds shapes scores and warms an oven "
    "until steam lifts a crisp brown crust over soft open crumb"
)
_PARAGRAPH = (
    "Bread begins as flour, water, salt and yeast. The baker kneads them into a dough and leaves it to rise in a warm "
    "place, while the yeast fills it with gas. Then the dough is shaped, left to rise again, and baked in a hot oven "
    "until the crust is brown and the loaf sounds hollow."
)


@dataclass
class Prompt:
    """A request, whichever API it came by."""

    turns: list[tuple[str, str]]  # role and text
    limit: int
    images: list[list[Figure]] = field(default_factory=list)
    videos: int = 0
    tools: list[dict[str, Any]] = field(default_factory=list)
    choice: str = "auto"  # auto, none, required or a tool's name
    schema: dict[str, Any] | None = None
    thinking: bool = False
    calls_of_turn: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    forced: str | None = None  # what a grammar makes the model write
    adapter: str | None = None
    stop: list[str] = field(default_factory=list)
    sampled: bool = False

    @property
    def text(self) -> str:
        return "\n".join(text for _role, text in self.turns)

    @property
    def question(self) -> str:
        return next((text for role, text in reversed(self.turns) if role == "user"), "")


@dataclass
class Answer:
    content: str = ""
    reasoning: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)  # id, name, arguments
    finish: str = "stop"


def _needle(text: str) -> str | None:
    asked = re.findall(r"the (\w+) vault", text[-200:])
    found = asked and re.search(rf"access code of the {asked[-1]} vault is (\d+)", text)
    return found.group(1) if found else None


def _fill(name: str, schema: dict[str, Any], text: str) -> Any:
    schema = schema.get("oneOf", [schema])[0]
    if schema.get("type") == "object":
        return {key: _fill(key, rule, text) for key, rule in schema.get("properties", {}).items()}
    found = re.search(_FIELDS.get(name, rf"{re.escape(name)} (?:is )?(\w+)"), text[-2000:])
    word = (_needle(text) if name == "code" else None) or (found.group(1) if found else "")
    word = {"love": "positive", "hate": "negative"}.get(word, word)
    if schema.get("type") == "array":
        return re.split(r", | and ", word)
    if schema.get("type", "string") == "string":
        return word
    try:
        return json.loads(word)
    except ValueError:
        return 0


def _calls(prompt: Prompt) -> list[dict[str, Any]]:
    question = prompt.question
    tools = [tool for tool in prompt.tools if _CUES.get(tool["name"], tool["name"]) in question[-300:].lower()]
    if prompt.choice == "required":
        tools = tools or prompt.tools[:1]
    elif prompt.choice != "auto":
        tools = [tool for tool in prompt.tools if tool["name"] == prompt.choice]
    calls = []
    for tool in tools:
        cue = _CUES.get(tool["name"], tool["name"])
        clauses = re.findall(rf"{cue} in [A-Z]\w+", question) or [question]
        schema = {"type": "object", **(tool.get("parameters") or {})}
        calls += [{"name": tool["name"], "arguments": _fill("", schema, clause)} for clause in clauses]
    return calls


def _see(question: str, images: list[list[Figure]]) -> str:
    figures = images[-1] if "second image" in question and "first" not in question else images[0]
    if not figures:
        return "The image is blank."
    if "Which image" in question:
        return "first" if len(images[0]) > len(images[-1]) else "second"
    if "number" in question and "written" in question:
        return "".join(figure.digit for figure in figures)
    if "How many" in question:
        return str(len(figures))
    if "color" in question:
        return figures[-1 if "on the right" in question else 0].colour
    return figures[0].shape


def _essay(length: int) -> str:
    state, words, known = 1, [], _WORDS.split()
    for _ in range(length):
        state = (state * 1103515245 + 12345) % 2**31
        words.append(known[(state >> 8) % len(known)])
    return " ".join(words)


def _say(prompt: Prompt) -> str:
    text, question = prompt.text, prompt.question[-2000:]
    if prompt.turns[-1][0] == "tool":
        return f"The tool reported {' and '.join(re.findall(r'[0-9]+', prompt.turns[-1][1])) or prompt.turns[-1][1]}."
    if prompt.schema is not None:
        keys = {key: {"type": "integer" if key == "age" else "string"} for key in re.findall(r'"(\w+)"', question)}
        return json.dumps(_fill("", prompt.schema or {"type": "object", "properties": keys}, question))
    if prompt.images:
        return _see(question, prompt.images)
    if "vault" in question[-200:]:
        return _needle(text) or "The text does not say."
    if "winning number?" in question and (found := re.search(r"winning number is (\d+)", text)):
        return found.group(1)
    if found := re.search(r"capital of (\w+)", question):
        return _CAPITALS.get(found.group(1), "I do not know.")
    if (found := re.search(r"function `(\w+)\(", question)) and found.group(1) in _FUNCTIONS:
        return f"```python\n{_FUNCTIONS[found.group(1)]}\n```"
    if found := re.search(r"Repeat this line.*:\n(.+)", question):
        return found.group(1)
    if "paragraph" in question and "bread" in question:
        return _PARAGRAPH
    if found := re.search(r"(?i)(?:reply with exactly|repeat|say)\b:? (.+)", question):
        return found.group(1)
    if found := re.search(r"(\d+) ?(?:\+|plus) ?(\d+)", question):
        return str(int(found.group(1)) + int(found.group(2)))
    if re.search(r"(?i)\bessay|\blong\b|at length|\bstory", question[-300:]):
        return _essay(min(prompt.limit + 1, 20000))
    return "Hello, how can I help?"


def think(prompt: Prompt) -> Answer:
    reasoning = "The user asks something simple, so I work it out and answer briefly." if prompt.thinking else ""
    calls = [] if prompt.turns[-1][0] == "tool" else _calls(prompt)
    return Answer("" if calls else _say(prompt), reasoning, calls, "tool_calls" if calls else "stop")
