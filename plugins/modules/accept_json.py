#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_json
short_description: Prove that a server's constrained JSON is valid and right
version_added: 0.1.0
description:
  - Asks for JSON under several schemas, streamed and not, and compares each reply with the exact value.
  - 'Its cost: 12 short requests, side by side.'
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
    default: 600.0
  select:
    default: &all
      - flat
      - nested
      - scalars
      - enum
      - json-object
      - thinking-on
    choices: *all
  demand:
    description: Cases that must pass even if the mistake is the model's own. * stands for any text.
    type: list
    elements: str
  min_score:
    description: The share of cases that must pass. Below it the server counts as broken. Without it,
      half.
    type: float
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
      schema:
        description: The JSON Schema that constrains the reply.
        type: dict
        required: true
      value:
        description: The exact value that must come.
        type: raw
        required: true
      thinking:
        description: Turn thinking on or off for this case.
        type: bool
"""

EXAMPLES = r"""
- name: Prove that a server's constrained JSON is valid and right
  hearth.sglang.accept_json:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    select:
      - flat
      - nested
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
    module = AnsibleModule(standalone.argument_spec("json"), supports_check_mode=True)
    standalone.run("json", module)


if __name__ == "__main__":
    main()
