#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = """
module: host
short_description: Internal. Survey, set up, verify and prune a host
version_added: 0.1.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - The action plugin reads the inventory's variables, and sends the host one request.
  - It is internal to the collection's roles and playbooks, and may change. Use those.
options:
  operation:
    description: What to do.
    type: str
    required: true
  request:
    description: The request as JSON. The action plugin fills it in.
    type: str
    required: true
"""

EXAMPLES = """
- name: Read the host and check the plan
  hearth.sglang.host:
    operation: survey
"""

RETURN = """
reply:
  description: The host's answer as JSON, for the action plugin.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.operations.table import answer


def main() -> None:
    spec = {
        "operation": {"type": "str", "required": True},
        "request": {"type": "str", "required": True, "no_log": True},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    module.exit_json(**answer(module.params["operation"], module.params["request"], module.check_mode))


if __name__ == "__main__":
    main()
