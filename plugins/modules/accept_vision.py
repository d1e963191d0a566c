#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_vision
short_description: Prove that a model reads images
version_added: 0.1.0
description:
  - Runs six generated cases three times, with OCR and an ordered comparison of two images.
  - 'Its cost: 18 short requests with small pictures, side by side.'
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
      - colour
      - shape
      - count
      - position
      - ocr
      - two-images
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
  repeats:
    description: How often each built-in case runs, with another picture each time.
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
      images:
        description: The images, as data URLs.
        type: list
        elements: str
        required: true
      answer:
        description: Words that the answer must hold, in any letter case.
        type: str
        required: true
"""

EXAMPLES = r"""
- name: Prove that a model reads images
  hearth.sglang.accept_vision:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    repeats: 5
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
    module = AnsibleModule(standalone.argument_spec("vision"), supports_check_mode=True)
    standalone.run("vision", module)


if __name__ == "__main__":
    main()
