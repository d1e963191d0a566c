#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_fidelity
short_description: Prove that a model's numbers have not moved
version_added: 0.3.0
description:
  - Records a fingerprint of log-probabilities, vectors or scores in a file, or compares the server with
    one. It holds a chat model to its own noise, in prefill, behind a cached prefix, in a long prompt
    and in decoding.
  - 'Its cost: 24 replies of 192 tokens at once, and then about 100 requests that score 13,000 tokens.
    For vectors or rerank scores, at most six requests.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.seed
options:
  kind:
    description: What the server does, and so what is compared.
    type: str
    default: chat
    choices:
      - chat
      - embedding
      - rerank
  reference:
    description: A file where the module runs. Without it, the server is compared only with itself.
    type: str
  record:
    description: Write the reference from this server, in place of comparing with it.
    type: bool
    default: false
  timeout:
    default: 900.0
  replies:
    description: How many replies the model writes, at once.
    type: int
    default: 24
  reply_tokens:
    description: The length of each reply.
    type: int
    default: 192
  long_tokens:
    description: The length of a new reference's long prompt, if the context has room. 0 leaves it out.
    type: int
    default: 5000
  tolerance:
    description: The shift that any change may cause, beyond the model's noise.
    type: float
    default: 0.0
  precision_tolerance:
    description: The further shift that a change of precision may cause.
    type: float
    default: 0.06
  space_tolerance:
    description: How far vectors or rerank scores may move, as a share of the distance between unlike
      texts.
    type: float
    default: 0.1
  extra_body:
    description: Fields laid over every request for vectors or rerank scores.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Prove that a model's numbers have not moved
  hearth.sglang.accept_fidelity:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    reference: /var/lib/references/llm.json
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
    module = AnsibleModule(standalone.argument_spec("fidelity"), supports_check_mode=True)
    standalone.run("fidelity", module)


if __name__ == "__main__":
    main()
