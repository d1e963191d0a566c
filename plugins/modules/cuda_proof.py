#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_proof
short_description: Prove a CUDA toolkit by compiling and running a kernel
version_added: 0.1.0
description:
  - Compiles and links a kernel for the host's cards as the service account, runs it, and checks its answer.
  - Where no GPU can take the kernel it is only compiled, and the result says so.
  - The proof is stored, and repeated when the toolkit, C(g++) or the kind of card changes, or a GPU becomes usable.
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.cuda
  - hearth.sglang.layout
attributes:
  check_mode:
    details: Says whether the proof would be made.
options:
  architectures:
    description: Compute capabilities to compile for besides the cards' own. With neither, V(9.0) and V(12.0).
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Prove the toolkit in /usr/local/cuda-13.0
  hearth.sglang.cuda_proof:
    version: "13.0"
"""

RETURN = r"""
home:
  description: The toolkit's folder.
  returned: success
  type: str
version:
  description: Its minor version.
  returned: success
  type: str
architectures:
  description: What the kernel was compiled for.
  returned: success
  type: list
  elements: str
  sample: [sm_120]
ran_on:
  description: The name of the card on which the kernel gave the right answer, or null.
  returned: success
  type: str
not_run:
  description: Why the kernel has not run, or null.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.machine import roots
from ..module_utils.base import defaults
from ..module_utils.base.layout import Layout
from ..module_utils.base.modules import failing
from ..module_utils.provision.cuda import api, proof


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "version": {"type": "str", "default": defaults.CUDA_VERSION},
            "source": {"type": "str", "choices": list(api.SOURCES), "default": defaults.CUDA_SOURCE},
            "home": {"type": "str", "default": ""},
            "layout": {"type": "dict", "default": {}},
            "architectures": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    layout = Layout.from_dict(module.params["layout"])
    with failing(module, OSError):
        roots.claim(layout, module.check_mode)
        result = proof.ensure(layout, module.params, module.check_mode)
    if result["not_run"] and not module.check_mode:
        module.warn(f"CUDA {result['version']} compiles, but its kernel has not run. {result['not_run']}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
