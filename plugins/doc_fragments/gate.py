# SPDX-License-Identifier: Apache-2.0
# Written by tools/gate_docs.py from the gates' option tables; change those, not this file.

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  url:
    description: The server's address, without /v1.
    type: str
    required: true
  model:
    description: The model's name, or an alias.
    type: str
    required: true
  api_key:
    description: Sent as a bearer token.
    type: str
  ca_file:
    description: Certificates to trust for HTTPS, in place of the system's.
    type: str
  context_length:
    description: The declared context. Without it, what /v1/models reports.
    type: int
  routed:
    description: The model is an alias behind a router, so replies may name another model.
    type: bool
    default: false
  timeout:
    description: Seconds for the whole gate.
    type: float
  blocking:
    description: False makes the gate advisory, so that a failure is only reported.
    type: bool
    default: true
  waive:
    description: Failures to accept, as a mapping from a case's name to the reason.
    type: dict
    default: {}
notes:
  - The task fails if the gate fails. It reports no change, unless it records a reference.
"""

    REQUESTS = r"""
options:
  max_tokens:
    description: Room for each reply, reasoning included. At most an eighth of the context is used.
    type: int
    default: 4096
  stall_timeout:
    description: Seconds that a stream may stay silent after its first token.
    type: float
    default: 60.0
  extra_body:
    description: Fields laid over every request, such as the sampling that a model needs.
    type: dict
    default: {}
"""

    THINKING = r"""
options:
  thinking:
    description: Turn thinking on or off in chat requests. Without it the server's default holds.
    type: bool
"""

    MODES = r"""
options:
  modes:
    description: How each case is asked. It must be right in every mode.
    type: list
    elements: str
    default: &all
      - plain
      - streamed
    choices: *all
"""

    SEED = r"""
options:
  seed:
    description: Fixes what is generated. Without it each run draws a seed, and reports it in its metrics.
    type: int
"""

    CASES = r"""
options:
  cases:
    description: Your own cases, run after the built-in ones.
    type: list
    elements: dict
    default: []
"""

    SELECT = r"""
options:
  select:
    description: The built-in cases to run.
    type: list
    elements: str
"""
