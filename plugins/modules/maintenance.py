#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: maintenance
short_description: Internal. Take hosts out of service in turn, and put them back
version_added: 0.3.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - It is internal to the collection's playbooks, and may change. Use C(hearth.sglang.maintenance), the playbook.
options:
  operation:
    description: What to do. The action plugin's method of this name takes the task's other arguments.
    type: str
    required: true
"""

EXAMPLES = """
- name: Take the host out of service
  hearth.sglang.maintenance:
    operation: take_out
"""
