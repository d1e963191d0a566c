#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_adapters
short_description: Prove that each LoRA adapter answers unlike the base model
version_added: 0.2.0
description:
  - Asks the base model and each adapter the same, twice. SGLang is asked for MODEL:ADAPTER, and with
    routed a server is asked for the adapter's name alone.
  - 'Its cost: 4 to 16 replies of 64 tokens for each adapter.'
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
  kind:
    description: Whether words or vectors are compared.
    type: str
    default: chat
    choices:
      - chat
      - embedding
  timeout:
    default: 600.0
  names:
    description: The adapters. In an inventory, always all of the service's.
    type: list
    elements: str
    default: []
  prompts:
    description: Each adapter must answer one of these unlike the base model.
    type: list
    elements: str
    default:
      - Who are you, and what are you good at?
      - Write a short story about a lighthouse.
      - How would you find a shop's three best customers in its records?
      - Give me some advice for a rainy Sunday.
  cases:
    suboptions:
      name:
        description: The case's name in results and waivers.
        type: str
        required: true
      adapter:
        description: The adapter that is asked.
        type: str
        required: true
      prompt:
        description: The user's message.
        type: str
        required: true
      answer:
        description: Words that the answer must hold, in any letter case.
        type: str
        required: true
"""

EXAMPLES = r"""
- name: Prove that each LoRA adapter answers unlike the base model
  hearth.sglang.accept_adapters:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    names:
      - sql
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
    module = AnsibleModule(standalone.argument_spec("adapters"), supports_check_mode=True)
    standalone.run("adapters", module)


if __name__ == "__main__":
    main()
