#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_tool_calls
short_description: Prove that a server's tool calls are right
version_added: 0.1.0
description:
  - Runs 24 cases, streamed and not, on tool choice, parallel calls, exact arguments, tool results and
    thinking.
  - 'Its cost: 60 short requests, side by side, and 3 more for each wrong call.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
  - hearth.sglang.gate.modes
  - hearth.sglang.gate.cases
  - hearth.sglang.gate.select
options:
  tokenizer_path:
    description: The folder of the model's tokenizer files, whose special tokens no reply may show. A
      local SGLang is asked.
    type: str
  timeout:
    default: 900.0
  select:
    description: The built-in cases to run. Without it, all.
    choices:
      - auto
      - auto-among-several
      - required
      - named
      - choice-none
      - no-call-due
      - parallel-same-tool
      - parallel-two-tools
      - integers
      - mixed-types
      - digits-stay-text
      - nested
      - composed-schema
      - escapes
      - hyphens-in-name
      - no-arguments
      - tool-result
      - tool-error
      - ids-across-turns
      - thinking-on
      - thinking-off
      - indented-lines
      - json-stays-text
      - result-in-parts
  demand:
    description: Cases that must pass even if the mistake is the model's own. * stands for any text.
    type: list
    elements: str
  min_score:
    description: The share of cases that must pass. Below it the server counts as broken. Without it,
      half.
    type: float
  optional:
    description: True leaves out the cases on a feature that the server lacks. An inventory's default
      gates have it.
    type: bool
  expect_reasoning:
    description: The model has a thinking switch, so reasoning must come with it on and not with it off.
    type: bool
    default: false
  cases:
    suboptions:
      name:
        description: The case's name in results and waivers.
        type: str
        required: true
      prompt:
        description: The user's message.
        type: str
        required: true
      tools:
        description: The tools on offer.
        type: list
        elements: dict
        required: true
        suboptions:
          name:
            description: The tool's name.
            type: str
            required: true
          description:
            description: What it does.
            type: str
          parameters:
            description: The JSON Schema of its arguments.
            type: dict
            required: true
      choice:
        description: One of auto, required and none, or a tool's name.
        type: str
      calls:
        description: The calls that must come, in any order.
        type: list
        elements: dict
        default: []
        suboptions:
          name:
            description: The tool's name.
            type: str
            required: true
          arguments:
            description: The exact arguments.
            type: dict
            default: {}
      result:
        description: What the tool returns, for the model to carry on from.
        type: str
      answer:
        description: Words that the text must hold, after the result or when no call is due.
        type: str
      thinking:
        description: Turn thinking on or off for this case.
        type: bool
"""

EXAMPLES = r"""
- name: Prove that a server's tool calls are right
  hearth.sglang.accept_tool_calls:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    waive:
      ids-across-turns: Our agents never trim their history.
"""

RETURN = r"""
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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.proof.gates import standalone


def main() -> None:
    module = AnsibleModule(standalone.argument_spec("tool_calls"), supports_check_mode=True)
    standalone.run("tool_calls", module)


if __name__ == "__main__":
    main()
