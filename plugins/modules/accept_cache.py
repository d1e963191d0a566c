#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_cache
short_description: Prove that SGLang's hierarchical cache gives back what it was given
version_added: 0.1.0
description:
  - Evicts prompts from the device and replays them. The gate fails without a hit on the host tier. It
    pushes other callers' prefixes out of the cache.
  - 'Its cost: More prompt tokens than the KV pool holds, and 8 prompts of 4,096.'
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
    default: 3600.0
  prefix_tokens:
    description: The size of each prompt that is evicted and replayed.
    type: int
    default: 4096
  device_tokens:
    description: Tokens that the device's KV pool holds. Without it, what the server reports.
    type: int
  tools:
    description: Also replay a prompt that must end in a tool call.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Prove that SGLang's hierarchical cache gives back what it was given
  hearth.sglang.accept_cache:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    prefix_tokens: 8192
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
    module = AnsibleModule(standalone.argument_spec("cache"), supports_check_mode=True)
    standalone.run("cache", module)


if __name__ == "__main__":
    main()
