#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: balancer
short_description: Internal. Run one address in front of several hosts
version_added: 0.3.0
description:
  - Sets up C(hearth-balancer.service), a second instance of the router's nginx, and C(hearth-prober.service).
  - It says which hosts the balancer reaches, and fails if it reaches none.
  - It reads the variables of the role C(balancer), and those of the routers behind it. It is internal, and may change.
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.common.diff_mode
attributes:
  check_mode:
    details: Says what would change, and fails on a port that is taken or a certificate that cannot be used.
  diff_mode:
    details: Shows changes to the configuration and which keys come and go, never a key.
options:
  request:
    description: The settings and the programs. The action plugin fills it in.
    type: str
"""

EXAMPLES = r"""
- name: Set up the balancer
  hearth.sglang.balancer:
"""

RETURN = r"""
changes:
  description: What was changed, or in check mode what would be.
  returned: success
  type: list
  elements: str
url:
  description: The balancer's address.
  returned: unless in check mode
  type: str
hosts:
  description: The hosts that answer it.
  returned: unless in check mode
  type: list
  elements: str
problems:
  description: For each other host, why it is left out.
  returned: unless in check mode
  type: dict
"""


import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.machine import roots
from ..module_utils.base.layout import Layout
from ..module_utils.base.modules import failing
from ..module_utils.provision.balancer.install import converge


def main() -> None:
    module = AnsibleModule(argument_spec={"request": {"type": "str", "no_log": True}}, supports_check_mode=True)
    request = json.loads(module.params["request"])
    layout = Layout.from_dict(request["layout"])
    with failing(module, OSError):
        roots.claim(layout, module.check_mode)
        result = converge(layout, request, module.check_mode)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
