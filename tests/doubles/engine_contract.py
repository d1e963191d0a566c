"""The requests on which the engine double is held to real SGLang, and how replies are compared.

To record anew, with a server of the smollm2-cpu recipe named by HEARTH_REAL_URL, HEARTH_REAL_KEY and HEARTH_REAL_NAME:

    .venv/bin/python tests/doubles/engine_contract.py tests/fixtures/gates/sglang-0.5.23.json [REQUEST ...]
"""

from __future__ import annotations

import http.client
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_CHAT = "/v1/chat/completions"
_QUESTION = "What is the capital of France? Answer with one word."
_WEATHER = "What is the weather in Paris?"
_TOOL = {
    "name": "get_weather",
    "description": "Get the current weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}
_TOOLS = {"tools": [{"type": "function", "function": _TOOL}]}
_RESPONSE = {"temperature": 0, "max_output_tokens": 48}


def _chat(text: str, **fields: Any) -> tuple[str, dict[str, Any]]:
    return _CHAT, {"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 48, **fields}


REQUESTS: dict[str, tuple[str, dict[str, Any] | None]] = {
    "health": ("/health", None),
    "models": ("/v1/models", None),
    "no-key": ("/v1/models", None),
    "model-info": ("/model_info", None),
    "server-info": ("/server_info", None),
    "unknown-path": ("/v1/nothing", None),
    "tokenize": ("/tokenize", {"prompt": _QUESTION}),
    "chat": _chat(_QUESTION),
    "chat-streamed": _chat(_QUESTION, **_STREAM),
    "chat-any-model": _chat(_QUESTION, model="any-name", max_tokens=1),
    "chat-colon": _chat(_QUESTION, model="name:tag"),
    "chat-too-long": _chat("word " * 9000),
    "tool": _chat(_WEATHER, **_TOOLS),
    "tool-streamed": _chat(_WEATHER, **_TOOLS, **_STREAM),
    "completion": ("/v1/completions", {"prompt": "The capital of France is", "temperature": 0, "max_tokens": 1}),
    "response": ("/v1/responses", {"input": _QUESTION, **_RESPONSE}),
    "response-streamed": ("/v1/responses", {"input": _QUESTION, "stream": True, **_RESPONSE}),
    "response-tool-streamed": (
        "/v1/responses",
        {"input": _WEATHER, "tools": [{"type": "function", **_TOOL}], "stream": True, **_RESPONSE},
    ),
    "response-any-model": ("/v1/responses", {"input": _QUESTION, "model": "any-name"}),
}


def ask(name: str, url: str, model: str, key: str) -> dict[str, Any]:
    return send(url, model, None if name == "no-key" else key, *REQUESTS[name])


def host_hit(url: str, model: str, key: str) -> dict[str, Any]:
    """The reply to a prompt that was sent before, and has since been pushed out of the device's KV pool."""
    pool = json.loads(ask("server-info", url, model, key)["body"])["max_total_num_tokens"]
    known = _chat("The mill stands by the river. " * 80 + _QUESTION, return_cached_tokens_details=True)
    others = [_chat(f"{number} " + "word " * 2000, max_tokens=1) for number in range(pool // 1700)]
    return [send(url, model, key, *request) for request in (known, known, *others, known)][-1]


def sleep_and_wake(url: str, model: str, key: str) -> dict[str, Any]:
    """The replies to one round of standby, and then to a second wake, which ends the engine."""
    pools = {"tags": ["kv_cache"]}
    steps = {
        "flush": ("/flush_cache?timeout=10", pools),
        "sleep": ("/release_memory_occupation", pools),
        "wake": ("/resume_memory_occupation", pools),
        "chat": REQUESTS["chat"],
        "wake-again": ("/resume_memory_occupation", pools),
    }
    replies = dict.fromkeys(steps)
    with suppress(OSError, http.client.HTTPException):
        for name, request in steps.items():
            replies[name] = send(url, model, key, *request)
    return replies


def send(url: str, model: str, key: str | None, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps({"model": model, **body}), headers)
        reply = connection.getresponse()
        return {"status": reply.status, "type": reply.getheader("Content-Type", ""), "body": reply.read().decode()}
    finally:
        connection.close()


def _fields(value: Any, at: str = "") -> dict[str, set[str]]:
    """Every path in a JSON value, with the types seen there."""
    found = {at: {"number" if type(value) in (int, float) else type(value).__name__}}
    if isinstance(value, dict):
        children = [(f"{at}.{key}", item) for key, item in value.items()]
    else:
        children = [(f"{at}[]", item) for item in value] if isinstance(value, list) else []
    for path, item in children:
        for inner, kinds in _fields(item, path).items():
            found.setdefault(inner, set()).update(kinds)
    return found


def _documents(reply: dict[str, Any]) -> list[Any]:
    if "event-stream" not in reply["type"]:
        return [json.loads(reply["body"])] if reply["body"] else []
    events = [line[6:] for line in reply["body"].split("\n") if line.startswith("data: ")]
    return [event if event == "[DONE]" else json.loads(event) for event in events]


def _milestones(documents: list[Any]) -> list[Any]:
    """Event types and finish reasons in order, without repeats."""
    marks = []
    for document in documents:
        if document is None or isinstance(document, list):  # a command's reply, or a ranking
            continue
        choices = [] if isinstance(document, str) else document.get("choices") or []
        mark = (
            document if isinstance(document, str) else choices[0]["finish_reason"] if choices else document.get("type")
        )
        if mark and mark not in marks:
            marks.append(mark)
    return marks


def differences(double: dict[str, Any], real: dict[str, Any]) -> list[str]:
    """The double may say less than SGLang, but nothing that SGLang would not."""
    if double["status"] != real["status"] or ("event-stream" in double["type"]) != ("event-stream" in real["type"]):
        return [f"{double['status']} {double['type']} is not {real['status']} {real['type']}"]
    ours, theirs = _documents(double), _documents(real)
    found = [] if bool(ours) == bool(theirs) else ["only one has a body"]
    if _milestones(ours) != _milestones(theirs):
        found.append(f"{_milestones(ours)} is not {_milestones(theirs)}")
    known = _fields(theirs)
    for path, kinds in _fields(ours).items():
        parent = max((other for other in known if path.startswith((f"{other}.", f"{other}["))), key=len, default="")
        if path not in known and known[parent] != {"NoneType"}:
            found.append(f"{path} is not in SGLang's reply")
        elif path in known and known[path] != {"NoneType"} and kinds - known[path] - {"NoneType"}:
            found.append(f"{path} is {kinds}, not {known[path]}")
    return found


def _record(target: Path, names: list[str]) -> None:
    url, model, key = (os.environ[f"HEARTH_REAL_{part}"] for part in ("URL", "NAME", "KEY"))
    replies = {name: ask(name, url, model, key) for name in {"model-info", *names}}
    folder = json.loads(replies["model-info"]["body"])["model_path"]
    text = json.dumps({name: replies[name] for name in names}, indent=1)
    for private, public in ((key, "KEY"), (folder, "/models/smollm2"), (str(Path.cwd()), "/checkout")):
        text = text.replace(private, public)
    recording = {"recorded": time.strftime("%Y-%m-%d"), "replies": json.loads(text)}
    target.write_text(json.dumps(recording, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    _record(Path(sys.argv[1]), sys.argv[2:] or list(REQUESTS))
