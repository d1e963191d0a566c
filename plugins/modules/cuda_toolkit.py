#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_toolkit
short_description: Install one minor version of the CUDA toolkit
version_added: 0.1.0
description:
  - Installs the toolkit beside any others, and leaves C(/usr/local/cuda) pointing where it did.
  - Packages are simulated first, and refused if they would touch the driver or remove anything.
  - Packages need NVIDIA's repository (M(hearth.sglang.nvidia_repository)), and wheels need C(g++)
    (M(hearth.sglang.cuda_prerequisites)). The C(cuda) role sees to both.
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.cuda
  - hearth.sglang.layout
attributes:
  check_mode:
    details: Says whether the toolkit would be installed, without contacting any repository.
options:
  index_url:
    description: The Python package index for the wheels. It may hold credentials.
    type: str
    default: ""
  find_links:
    description: Folders or pages of wheels. With no O(index_url), nothing else is asked.
    type: list
    elements: str
    default: []
  environment:
    description: Variables for the download of wheels, such as a proxy's.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Install CUDA 13.0 from NVIDIA's wheels
  hearth.sglang.cuda_toolkit:
    version: "13.0"
    source: wheels
"""

RETURN = r"""
home:
  description: The toolkit's folder, for C(CUDA_HOME).
  returned: success
  type: str
source:
  description: O(source), with V(auto) decided.
  returned: success
  type: str
present:
  description: Whether the toolkit is there now. Only a dry run can leave it absent.
  returned: success
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.machine import roots
from ..module_utils.base import defaults
from ..module_utils.base.layout import Layout
from ..module_utils.base.modules import failing
from ..module_utils.provision.cuda import api, toolkit


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "version": {"type": "str", "default": defaults.CUDA_VERSION},
            "source": {"type": "str", "choices": list(api.SOURCES), "default": defaults.CUDA_SOURCE},
            "home": {"type": "str", "default": ""},
            "layout": {"type": "dict", "default": {}},
            "index_url": {"type": "str", "default": "", "no_log": True},
            "find_links": {"type": "list", "elements": "str", "default": [], "no_log": True},
            "environment": {"type": "dict", "default": {}, "no_log": True},
        },
        supports_check_mode=True,
    )
    layout = Layout.from_dict(module.params["layout"])
    with failing(module, OSError):
        roots.claim(layout, module.check_mode)
        changed = toolkit.ensure(layout, module.params, module.check_mode)
    present = not (changed and module.check_mode)
    home, source = api.home(layout, module.params), api.source(layout, module.params)
    module.exit_json(changed=changed, present=present, home=home, source=source)


if __name__ == "__main__":
    main()
