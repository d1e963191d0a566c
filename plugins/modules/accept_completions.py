#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_completions
short_description: Prove that a server's routes for plain text work
version_added: 0.3.0
description:
  - Checks completions, streamed and not, scores, and that a text comes back from its tokens.
  - 'Its cost: 3 requests of a few tokens.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.select
options:
  timeout:
    default: 300.0
  stall_timeout:
    description: Seconds that a stream may stay silent after its first token.
    type: float
    default: 60.0
  select:
    default: &all
      - plain
      - streamed
      - tokenizer
      - score
    choices: *all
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
"""

EXAMPLES = r"""
- name: Prove that a server's routes for plain text work
  hearth.sglang.accept_completions:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    select:
      - plain
      - streamed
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
    module = AnsibleModule(standalone.argument_spec("completions"), supports_check_mode=True)
    standalone.run("completions", module)


if __name__ == "__main__":
    main()
