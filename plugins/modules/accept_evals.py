#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_evals
short_description: Score a server on your own conversations
version_added: 0.3.0
description:
  - Asks each case of a JSON Lines file, and reports the share that is right.
  - 'Its cost: One request for each case, side by side.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
  - hearth.sglang.gate.cases
options:
  tokenizer_path:
    description: The folder of the model's tokenizer files, whose special tokens no reply may show. A
      local SGLang is asked.
    type: str
  timeout:
    default: 1800.0
  file:
    description: A JSON Lines file with one of `cases` on each line, whose name may be left out. An inventory's
      file is on the controller, and a module's where the module runs.
    type: str
  cases:
    suboptions:
      name:
        description: The case's name in results and waivers.
        type: str
        required: true
      prompt:
        description: The user's message, in a case of one turn.
        type: str
      messages:
        description: The turns so far, as a chat request has them.
        type: list
        elements: dict
      tools:
        description: The tools on offer.
        type: list
        elements: dict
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
      answer:
        description: Words that the reply must hold, in any letter case.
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
      thinking:
        description: Turn thinking on or off for this case.
        type: bool
  demand:
    description: Cases that must pass even if the mistake is the model's own. * stands for any text.
    type: list
    elements: str
  min_score:
    description: The share of cases that must pass. Below it the server counts as broken. Without it,
      half.
    type: float
"""

EXAMPLES = r"""
- name: Score a server on your own conversations
  hearth.sglang.accept_evals:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    file: /srv/evals/support.jsonl
    min_score: 0.9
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
    module = AnsibleModule(standalone.argument_spec("evals"), supports_check_mode=True)
    standalone.run("evals", module)


if __name__ == "__main__":
    main()
