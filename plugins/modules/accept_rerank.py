#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_rerank
short_description: Prove that a reranker gives sound scores
version_added: 0.2.0
description:
  - Checks their shape and order, that a text gets one score alone, in a batch and again, and known rankings.
  - 'Its cost: About 20 requests of a few short texts.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.cases
  - hearth.sglang.gate.select
options:
  timeout:
    default: 300.0
  extra_body:
    description: Fields laid over every request, such as the sampling that a model needs.
    type: dict
    default: {}
  select:
    default: &all
      - capital
      - baking
      - animals
    choices: *all
  tolerance:
    description: How far two results for one text may differ, as a share of the distance between unlike
      texts.
    type: float
    default: 0.1
  cases:
    suboptions:
      name:
        description: The case's name in results and waivers.
        type: str
        required: true
      query:
        description: What is searched for, with any prefix that the model needs.
        type: str
        required: true
      best:
        description: The document that must rank first.
        type: str
        required: true
      others:
        description: Documents that must rank below it.
        type: list
        elements: str
        required: true
"""

EXAMPLES = r"""
- name: Prove that a reranker gives sound scores
  hearth.sglang.accept_rerank:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    cases:
      - name: refund
        query: Money back?
        best: Refunds take a week.
        others:
          - We ship.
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
    module = AnsibleModule(standalone.argument_spec("rerank"), supports_check_mode=True)
    standalone.run("rerank", module)


if __name__ == "__main__":
    main()
