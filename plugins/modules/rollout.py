#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: rollout
short_description: Internal. Decide what concerns all hosts of a run
version_added: 0.1.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Runs on the controller. It names the change, settles commits and batches, and writes the summary.
  - It is internal to the collection's roles and playbooks, and may change. Use those.
options:
  operation:
    description: What to do. The action plugin's method of this name takes the task's other arguments.
    type: str
    required: true
    choices:
      [open, agree, schedule, aim_rollback, schedule_rollback, schedule_restart,
       leave, summary, verdict, close, unproven]
"""

EXAMPLES = """
- name: Sum up
  hearth.sglang.rollout:
    operation: summary
  run_once: true
"""
