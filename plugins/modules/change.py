#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: change
short_description: Internal. Take one host through a promotion or a rollback
version_added: 0.1.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Each task opens a change, does one of its steps, or restores the committed generation.
  - It is internal to the collection's roles and playbooks, and may change. Use those.
options:
  operation:
    description: What to do. The action plugin's method of this name takes the task's other arguments.
    type: str
    required: true
    choices: [promote, step, decide, restore, rollback, prove_rollback, restart, prove_restart]
"""

EXAMPLES = """
- name: Open the change
  hearth.sglang.change:
    operation: promote
"""
