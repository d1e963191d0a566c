#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_retrieval
short_description: Prove that a model finds a needle in a long prompt
version_added: 0.1.0
description:
  - Hides exact codes at several depths and lengths, sized by the server's count, in prompts that no cache
    holds.
  - 'Its cost: 3 prompts of each length, side by side. The longest fill the context, and take most of
    the time.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
  - hearth.sglang.gate.seed
options:
  tokenizer_path:
    description: The folder of the model's tokenizer files, whose special tokens no reply may show. A
      local SGLang is asked.
    type: str
  timeout:
    default: 1800.0
  lengths:
    description: Prompt sizes in tokens. Without it the whole context, and 2000, 16000 and 108000 where
      they are less.
    type: list
    elements: int
  depths:
    description: Where the needle lies, from 0 (the start) to 1 (the end).
    type: list
    elements: float
    default:
      - 0.05
      - 0.5
      - 0.95
  decoys:
    description: Other codes in the text, which must not be given.
    type: int
    default: 2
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
- name: Prove that a model finds a needle in a long prompt
  hearth.sglang.accept_retrieval:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    lengths:
      - 32000
      - 200000
    timeout: 3600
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
    module = AnsibleModule(standalone.argument_spec("retrieval"), supports_check_mode=True)
    standalone.run("retrieval", module)


if __name__ == "__main__":
    main()
