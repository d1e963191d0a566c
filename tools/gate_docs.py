"""Writes the accept_* modules, their doc fragment and docs/reference/gate-options.md from the gates' option tables.

Run `make docs` after changing an option. A unit test fails while they differ.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "collections"))

from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.gate import (  # noqa: E402
    MODES,
    REQUESTS,
    SEED,
    own_cases,
    select,
)
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.options import Option  # noqa: E402
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import catalog, standalone  # noqa: E402

# For each gate: what it proves, how, and the options of its example.
ABOUT: dict[str, tuple[str, str, dict[str, Any]]] = {
    "health": (
        "Prove that a server runs the right model and answers rightly",
        "Checks identity, context length, a known answer, a burst with every answer checked, prose, default sampling, "
        "stop strings, the shapes of a message, a long reply, a cached prefix, and that the engine did not restart.",
        {"context_length": 262144, "concurrency": 8},
    ),
    "embedding": (
        "Prove that an embedding server gives sound vectors",
        "Checks their shape and values, that a text gets one vector alone, in a batch and again, and known rankings.",
        {"dimensions": 1024},
    ),
    "rerank": (
        "Prove that a reranker gives sound scores",
        "Checks their shape and order, that a text gets one score alone, in a batch and again, and known rankings.",
        {"cases": [{"name": "refund", "query": "Money back?", "best": "Refunds take a week.", "others": ["We ship."]}]},
    ),
    "tool_calls": (
        "Prove that a server's tool calls are right",
        "Runs 24 cases, streamed and not, on tool choice, parallel calls, exact arguments, tool results and thinking.",
        {"waive": {"ids-across-turns": "Our agents never trim their history."}},
    ),
    "json": (
        "Prove that a server's constrained JSON is valid and right",
        "Asks for JSON under several schemas, streamed and not, and compares each reply with the exact value.",
        {"select": ["flat", "nested"]},
    ),
    "coding": (
        "Prove that a model writes code that passes tests",
        "Runs the model's Python in a seccomp sandbox with no network and no files, and with time and memory limits. "
        "Where there is no such sandbox, the code is not run and the gate fails.",
        {"cpu_seconds": 5},
    ),
    "vision": (
        "Prove that a model reads images",
        "Runs six generated cases three times, with OCR and an ordered comparison of two images.",
        {"repeats": 5},
    ),
    "responses": (
        "Prove that a server's Responses API works",
        "Checks plain and streamed text, instructions, tools, and that no reasoning is in the answer.",
        {"select": ["plain", "streamed", "tool"]},
    ),
    "messages": (
        "Prove that a server's Messages API works",
        "Checks plain and streamed text, a system prompt, tools and counting tokens, in Anthropic's form.",
        {"select": ["plain", "streamed", "tool"]},
    ),
    "completions": (
        "Prove that a server's routes for plain text work",
        "Checks completions, streamed and not, scores, and that a text comes back from its tokens.",
        {"select": ["plain", "streamed"]},
    ),
    "evals": (
        "Score a server on your own conversations",
        "Asks each case of a JSON Lines file, and reports the share that is right.",
        {"file": "/srv/evals/support.jsonl", "min_score": 0.9},
    ),
    "admission": (
        "Prove that a server refuses what lies beyond its limits",
        "Sends one image too many, a video and an over-long prompt. Each must be refused, and the server must live.",
        {"max_images": 4},
    ),
    "retrieval": (
        "Prove that a model finds a needle in a long prompt",
        "Hides exact codes at several depths and lengths, sized by the server's count, in prompts that no cache holds.",
        {"lengths": [32000, 200000], "timeout": 3600},
    ),
    "cache": (
        "Prove that SGLang's hierarchical cache gives back what it was given",
        "Evicts prompts from the device and replays them. The gate fails without a hit on the host tier. "
        "It pushes other callers' prefixes out of the cache.",
        {"prefix_tokens": 8192},
    ),
    "fidelity": (
        "Prove that a model's numbers have not moved",
        "Records a fingerprint of log-probabilities, vectors or scores in a file, or compares the server with one. "
        "It holds a chat model to its own noise, in prefill, behind a cached prefix, in a long prompt and in decoding.",
        {"reference": "/var/lib/references/llm.json"},
    ),
    "speed": (
        "Measure speed and hold it to floors and a baseline",
        "Reports medians of first token, prefill, decode and end to end at a stated shape. "
        "With a concurrency, it also reports the throughput of that many callers.",
        {"min_decode_tok_s": 60, "baseline": {"decode_tok_s": 70}},
    ),
    "adapters": (
        "Prove that each LoRA adapter answers unlike the base model",
        "Asks the base model and each adapter the same, twice. SGLang is asked for MODEL:ADAPTER, and with routed a "
        "server is asked for the adapter's name alone.",
        {"names": ["sql"]},
    ),
    "client": (
        "Prove that your own client programs work against a server",
        "Runs each command as the task's user. It must end with status 0 and print its sentinel on a line of its own.",
        {"cases": [{"name": "agent", "command": ["my-agent", "Reply with exactly READY"], "sentinel": "READY"}]},
    ),
}
ADDED = {
    **dict.fromkeys(("adapters", "embedding", "rerank"), "0.2.0"),
    **dict.fromkeys(("messages", "completions", "evals", "fidelity"), "0.3.0"),
}
# ansible-core 2.19 takes no return values from a fragment.
RETURN = """\
passed: {type: bool, returned: always, description: Whether the gate passed.}
status: {type: str, returned: always, description: "One of passed, failed and not_applicable."}
msg: {type: str, returned: always, description: "The count of cases, and a failure's likely cause, expected and got."}
cases:
  description: Each case's name, passed, waived, expected, got, cause, seconds, metrics and transcript.
  type: list
  returned: always
metrics: {type: dict, returned: when the gate ran, description: The numbers that the gate measured.}
seconds: {type: float, returned: when the gate ran, description: How long the gate took.}
"""
MODULE = '''#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
{documentation}"""

EXAMPLES = r"""
{examples}"""

RETURN = r"""
{returns}"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.proof.gates import standalone


def main() -> None:
    module = AnsibleModule(standalone.argument_spec("{gate}"), supports_check_mode=True)
    standalone.run("{gate}", module)


if __name__ == "__main__":
    main()
'''
FRAGMENT = """# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gates' option tables; change those, not this file.

from __future__ import annotations


class ModuleDocFragment:
"""
CLIENT_CHECK_MODE = {"support": "partial", "details": "Runs no command, and skips the task."}
NOTE = "The task fails if the gate fails. It reports no change, unless it records a reference."


class _Indented(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return not (data and isinstance(data, list))

    def generate_anchor(self, node: yaml.Node) -> str:
        return "all"  # the one list that is used twice: choices that are all chosen by default


def _yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Indented, sort_keys=False, width=100)


def _documented(table: Mapping[str, Option]) -> dict[str, Any]:
    documented = {}
    for name, option in table.items():
        choices = list(option.choices) or None
        entry = {
            "description": option.help,
            "type": option.type,
            "elements": option.elements,
            "required": option.required or None,
            "default": choices if option.default == choices else option.default,
            "choices": choices,
            "suboptions": _documented(option.fields) if option.fields else None,
        }
        documented[name] = {key: value for key, value in entry.items() if value is not None}
    return documented


def _shared() -> dict[str, dict[str, Any]]:
    """The documented options of each part of the fragment. Each gate has a timeout of its own."""
    tables = [standalone.table(gate) for gate in catalog.GATES]
    common = _documented({name: each for name, each in tables[0].items() if all(name in table for table in tables)})
    del common["timeout"]["default"]
    requests = _documented(REQUESTS)
    single = {"thinking": requests.pop("thinking"), **_documented({"modes": MODES, "seed": SEED})}
    single.update(_documented({"cases": own_cases()}))  # each gate adds the fields of its cases
    single["select"] = {key: value for key, value in _documented({"": select(())})[""].items() if key != "default"}
    return {"documentation": common, "requests": requests, **{name: {name: each} for name, each in single.items()}}


def _fragment() -> str:
    documents: dict[str, dict[str, Any]] = {name: {"options": each} for name, each in _shared().items()}
    documents["documentation"]["notes"] = [NOTE]
    parts = [f'    {name.upper()} = r"""\n{_yaml(each)}"""\n' for name, each in documents.items()]
    return FRAGMENT + "\n".join(parts)


def _module(gate: str) -> str:
    short, long, example = ABOUT[gate]
    options, fragments = _documented(standalone.table(gate)), ["common"]
    for part, shared in _shared().items():
        if shared.keys() <= options.keys():
            fragments.append("gate" if part == "documentation" else f"gate.{part}")
            for name, entry in shared.items():
                options[name] = {key: value for key, value in options[name].items() if entry.get(key) != value}
    documentation = {
        "module": f"accept_{gate}",
        "short_description": short,
        "version_added": ADDED.get(gate, "0.1.0"),
        "description": [long, f"Its cost: {catalog.find(gate).cost}"],
        "extends_documentation_fragment": [f"hearth.sglang.{name}" for name in fragments],
        **({"attributes": {"check_mode": CLIENT_CHECK_MODE}} if gate == "client" else {}),
        "options": {name: entry for name, entry in options.items() if entry},
    }
    target = {"url": "http://127.0.0.1:30000", "model": "llm.primary", "api_key": "{{ vault_api_key }}"}
    return MODULE.format(
        gate=gate,
        documentation=_yaml(documentation),
        examples=_yaml([{"name": short, f"hearth.sglang.accept_{gate}": {**target, **example}}]),
        returns=RETURN,
    )


def _rows(table: Mapping[str, Option], prefix: str = "") -> Iterator[str]:
    for name, option in table.items():
        default = (
            "required"
            if option.required
            else ""
            if option.default in (None, [], {})
            else f"`{json.dumps(option.default)}`"
        )
        yield f"| `{prefix}{name}` | {option.type} | {default} | {option.help} |"
        yield from _rows(option.fields or {}, f"{prefix}{name}[].")


def _reference() -> str:
    head = ["", "| option | type | default | meaning |", "| --- | --- | --- | --- |"]
    lines = [
        "# Gate options",
        "",
        "Written by `tools/gate_docs.py`. [Gates](gates.md#options) has the options that every gate takes.",
    ]
    takers = "`embedding` and `rerank` take only `extra_body`, `responses` has no `thinking`, and `client` takes none."
    lines += ["", "## Requests", "", f"Most gates take all of these. {takers}", *head]
    lines += _rows(REQUESTS)
    for gate in map(catalog.find, catalog.GATES):
        lines += [
            "",
            f"## {gate.name}",
            "",
            f"Timeout {gate.timeout:g} s. Stages: {', '.join(gate.stages)}. Cost: {gate.cost}",
            *head,
        ]
        lines += _rows({name: option for name, option in gate.options.items() if name not in REQUESTS})
    return "\n".join(lines) + "\n"


def files() -> dict[Path, str]:
    modules = {ROOT / f"plugins/modules/accept_{gate}.py": _module(gate) for gate in catalog.GATES}
    return {
        **modules,
        ROOT / "plugins/doc_fragments/gate.py": _fragment(),
        ROOT / "docs/reference/gate-options.md": _reference(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
