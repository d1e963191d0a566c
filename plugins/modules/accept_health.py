#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_health
short_description: Prove that a server runs the right model and answers rightly
version_added: 0.1.0
description:
  - Checks identity, context length, a known answer, a burst with every answer checked, prose, default
    sampling, stop strings, the shapes of a message, a long reply, a cached prefix, and that the engine
    did not restart.
  - 'Its cost: Up to 40 short requests in the burst, 16 others, and one reply of 1,024 tokens.'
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
  model_path:
    description: The checkpoint's path, which the server must report.
    type: str
  kind:
    description: What the server does, and so what it is asked.
    type: str
    default: chat
    choices:
      - chat
      - embedding
      - rerank
  timeout:
    default: 300.0
  concurrency:
    description: Requests at a time in the burst. Without it, the declared concurrency, or else the engine's,
      up to 32.
    type: int
  select:
    description: The cases on ordinary chat requests to run. Without it, all but developer-role. The others
      always run.
    choices:
      - prose
      - default-sampling
      - accents
      - stop-string
      - message-shapes
      - long-reply
      - cached-prefix
      - developer-role
  demand:
    description: Cases that must pass even if the mistake is the model's own. * stands for any text.
    type: list
    elements: str
  min_score:
    description: The share of cases that must pass. Below it the server counts as broken. Without it,
      half.
    type: float
  soak_seconds:
    description: Keep the burst going for this long.
    type: float
    default: 0.0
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
      answer:
        description: Words that the answer must hold, in any letter case.
        type: str
        required: true
"""

EXAMPLES = r"""
- name: Prove that a server runs the right model and answers rightly
  hearth.sglang.accept_health:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    context_length: 262144
    concurrency: 8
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
    module = AnsibleModule(standalone.argument_spec("health"), supports_check_mode=True)
    standalone.run("health", module)


if __name__ == "__main__":
    main()
