"""Gates that judge by token ids, against a server whose replies come from a real engine, live or recorded."""

import hashlib
import json

from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.calls import tool_fields
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.tool_cases import WEATHER
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.testimony import ASK_FOR_IDS, forcing

from tests.unit.proof.gates.rig import relaying
from tools.checkout import ROOT

FIXTURE = ROOT / "tests/fixtures/gates/smollm2-token-ids.json.gz"
MODEL = "smollm2"
_BRIEF = {"max_tokens": 96, "timeout": 900}
_TOOL_CASES = ["auto", "integers", "parallel-same-tool", "no-call-due", "required", "hyphens-in-name"]
_CAPITAL = {"name": "capital", "prompt": "What is the capital of France?", "answer": "Paris"}
RUNS = {
    "completions": ("completions", {}),
    # The model cannot think, and with this switch the reasoning parser takes it to be thinking.
    "swallowed": ("evals", {"cases": [_CAPITAL], "thinking": True, **_BRIEF}),
    "unswallowed": ("evals", {"cases": [_CAPITAL], **_BRIEF}),
    "tools": ("tool_calls", {"select": _TOOL_CASES, "modes": ["streamed"], **_BRIEF}),
    "messages": ("messages", {"select": ["streamed", "instructions", "tool", "count-tokens"], **_BRIEF}),
}
_ASKED = {"messages": [{"role": "user", "content": "What is the capital of France? Answer with one word."}]}
_SHORT = {"temperature": 0, "max_tokens": 48}
_WEATHER = {"messages": [{"role": "user", "content": "What is the weather in Paris?"}], "stream": True, **_SHORT}
FORCED = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Zo\u00eb \\"City\\""}}\n</tool_call>'
_AS_ANTHROPICS = {"name": WEATHER["name"], "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}
# What the double is held to.
REQUESTS = {
    "chat-ids": ("/v1/chat/completions", {**_ASKED, **_SHORT, **ASK_FOR_IDS}),
    "forced": (
        "/v1/chat/completions",
        {
            **_WEATHER,
            **tool_fields([WEATHER]),
            **forcing(FORCED),
            **ASK_FOR_IDS,
            "stream_options": {"include_usage": True},
        },
    ),
    "completion-ids": (
        "/v1/completions",
        {
            "prompt": "The capital of France is",
            "temperature": 0,
            "max_tokens": 1,
            "stream": True,
            "return_token_ids": True,
        },
    ),
    "message": ("/v1/messages", {**_ASKED, **_SHORT}),
    "message-tool-streamed": ("/v1/messages", {**_WEATHER, "tools": [_AS_ANTHROPICS]}),
    "message-count": ("/v1/messages/count_tokens", _ASKED),
}


def fingerprint(path, body):
    return (
        f"{path} {hashlib.sha256(json.dumps(json.loads(body), sort_keys=True).encode()).hexdigest()[:12]}"
        if body
        else path
    )


def judge(name, answer):
    """`answer(path, body)` gives a `status`, `type` and `body`."""
    gate, options = RUNS[name]
    with relaying(answer) as url:
        return run_gate(gate, Target(url, MODEL), options)
