#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gate's option table; change those, not this file.

from __future__ import annotations

DOCUMENTATION = r"""
module: accept_speed
short_description: Measure speed and hold it to floors and a baseline
version_added: 0.1.0
description:
  - Reports medians of first token, prefill, decode and end to end at a stated shape. With a concurrency,
    it also reports the throughput of that many callers.
  - 'Its cost: 6 prompts of 4,096 tokens, one after another, with replies of up to 256.'
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.gate
  - hearth.sglang.gate.requests
  - hearth.sglang.gate.thinking
options:
  tokenizer_path:
    description: The folder of the model's tokenizer files, whose special tokens no reply may show. A
      local SGLang is asked.
    type: str
  baseline:
    description: The metrics of an earlier run of this gate, to compare with.
    type: dict
  bandwidth_limit:
    description: Tokens a second that memory bandwidth allows one stream.
    type: float
  timeout:
    default: 900.0
  prompt_tokens:
    description: The prompt's size, or as much as the context holds.
    type: int
    default: 4096
  output_tokens:
    description: Tokens to generate in each run.
    type: int
    default: 256
  runs:
    description: Timed runs after one that warms up. Their medians are judged.
    type: int
    default: 5
  min_decode_tok_s:
    description: The floor for decoding, in tokens a second. 0 turns it off.
    type: float
    default: 5.0
  min_prefill_tok_s:
    description: The floor for prefill, in tokens a second.
    type: float
  max_ttft_s:
    description: The most seconds to the first token.
    type: float
  max_e2e_s:
    description: The most seconds for a whole reply.
    type: float
  min_bandwidth_share:
    description: The floor for decoding, as a share of what memory bandwidth allows.
    type: float
    default: 0.05
  concurrency:
    description: Also measure this many callers at once.
    type: int
  min_total_tok_s:
    description: The floor for those callers' output together.
    type: float
  max_ttft_p95_s:
    description: The most seconds to the first token for 95 % of them.
    type: float
  tolerance:
    description: The fall from the best earlier speed that counts as noise, as a share.
    type: float
    default: 0.25
"""

EXAMPLES = r"""
- name: Measure speed and hold it to floors and a baseline
  hearth.sglang.accept_speed:
    url: http://127.0.0.1:30000
    model: llm.primary
    api_key: '{{ vault_api_key }}'
    min_decode_tok_s: 60
    baseline:
      decode_tok_s: 70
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
    module = AnsibleModule(standalone.argument_spec("speed"), supports_check_mode=True)
    standalone.run("speed", module)


if __name__ == "__main__":
    main()
