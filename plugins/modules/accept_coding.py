#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_coding
short_description: Prove that a model writes code that passes tests
version_added: 0.1.0
description:
  - Runs the model's Python in a seccomp sandbox with no network and no files, and with time and memory
    limits. Where there is no such sandbox, the code is not run and the gate fails.
  - 'Its cost: 4 short requests, side by side.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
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
      - add
      - count-vowels
      - unique
      - is-prime
    choices: *all
  demand:
    description: Cases that must pass even if the mistake is the model's own. * stands for any text.
    type: list
    elements: str
  min_score:
    description: The share of cases that must pass. Below it the server counts as broken. Without it,
      half.
    type: float
  cpu_seconds:
    description: Processor time for one function's tests.
    type: int
    default: 3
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
      function:
        description: The name of the Python function that the prompt asks for.
        type: str
        required: true
      tests:
        description: The calls to make.
        type: list
        elements: dict
        required: true
        suboptions:
          arguments:
            description: The function's arguments.
            type: list
            elements: raw
            required: true
          returns:
            description: What it must return.
            type: raw
"""

EXAMPLES = r"""
- name: Prove that a model writes code that passes tests
  hearth.sglang.accept_coding:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    cpu_seconds: 5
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
    module = AnsibleModule(standalone.argument_spec("coding"), supports_check_mode=True)
    standalone.run("coding", module)


if __name__ == "__main__":
    main()
