#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_client
short_description: Prove that your own client programs work against a server
version_added: 0.1.0
description:
  - Runs each command as the task's user. It must end with status 0 and print its sentinel on a line of
    its own.
  - 'Its cost: What your programs send.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.cases
attributes:
  check_mode:
    support: partial
    details: Runs no command, and skips the task.
options:
  timeout:
    default: 600.0
  cases:
    suboptions:
      name:
        description: The case's name in results and waivers.
        type: str
        required: true
      command:
        description: The program and its arguments, run without a shell. Its environment has OPENAI_BASE_URL,
          OPENAI_API_KEY, OPENAI_MODEL and HEARTH_SENTINEL.
        type: list
        elements: str
        required: true
      sentinel:
        description: The line that it must print. Without it, a new number in HEARTH_SENTINEL.
        type: str
      prints:
        description: Further text that it must print, such as the alias.
        type: list
        elements: str
        default: []
      env:
        description: Further environment variables.
        type: dict
        default: {}
"""

EXAMPLES = r"""
- name: Prove that your own client programs work against a server
  hearth.sglang.accept_client:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    cases:
      - name: agent
        command:
          - my-agent
          - Reply with exactly READY
        sentinel: READY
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
    module = AnsibleModule(standalone.argument_spec("client"), supports_check_mode=True)
    standalone.run("client", module)


if __name__ == "__main__":
    main()
