#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: status
short_description: Internal. Read each host, and show them side by side
version_added: 0.3.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - It is internal to the collection's playbooks, and may change. Use C(hearth.sglang.status), the playbook.
options:
  operation:
    description: What to do. The action plugin's method of this name takes the task's other arguments.
    type: str
    required: true
"""

EXAMPLES = """
- name: Read the host
  hearth.sglang.status:
    operation: read_status
"""
