#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_admission
short_description: Prove that a server refuses what lies beyond its limits
version_added: 0.1.0
description:
  - Sends one image too many, a video and an over-long prompt. Each must be refused, and the server must
    live.
  - 'Its cost: Up to 6 requests, most of which must be refused.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
  - hearth.sglang.gate.select
options:
  tokenizer_path:
    description: The folder of the model's tokenizer files, whose special tokens no reply may show. A
      local SGLang is asked.
    type: str
  timeout:
    default: 300.0
  select:
    default: &all
      - images-at-limit
      - too-many-images
      - video
      - long-prompt
      - long-prompt-streamed
    choices: *all
  max_images:
    description: Images that one request may carry.
    type: int
    default: 2
  max_videos:
    description: Videos that one request may carry.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Prove that a server refuses what lies beyond its limits
  hearth.sglang.accept_admission:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    max_images: 4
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
    module = AnsibleModule(standalone.argument_spec("admission"), supports_check_mode=True)
    standalone.run("admission", module)


if __name__ == "__main__":
    main()
