#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: compare
short_description: Internal. Compare variants of a service on one host
version_added: 0.2.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Each task checks, prepares, opens or reports a comparison.
  - It is internal to the collection's roles and playbooks, and may change. Use those.
options:
  operation:
    description: What to do. The action plugin's method of this name takes the task's other arguments.
    type: str
    required: true
    choices: [choose_host, check, prepare, open, report]
"""

EXAMPLES = """
- name: Check the variants
  hearth.sglang.compare:
    operation: check
"""
