#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_wait
short_description: Wait until GPUs are really free
version_added: 0.1.0
description:
  - Returns once no process holds the cards and their memory is back. It stops nothing. A desktop may stay.
  - When time runs out it fails, naming the holder and its systemd unit, or saying that the GPU is stuck.
extends_documentation_fragment: [hearth.sglang.common]
attributes:
  check_mode:
    details: Does not wait, since what should free the cards has not been stopped.
options:
  gpus:
    description: Indexes as C(nvidia-smi) numbers them now, or UUIDs, or V(all).
    type: list
    elements: str
    default: [all]
  timeout:
    description: Seconds to wait.
    type: float
    default: 60
  ignore:
    description: Do not wait for other processes (V(gpu-held)), or for memory or load with none (V(gpu-stuck)).
    type: list
    elements: str
    choices: [gpu-held, gpu-stuck]
    default: []
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Wait for the memory of a stopped server
  hearth.sglang.gpu_wait:
    gpus: [0, 1]
    timeout: 120
"""

RETURN = r"""
uuids:
  description: The cards that were waited for.
  returned: success
  type: list
  elements: str
elapsed:
  description: Seconds spent waiting.
  returned: success
  type: float
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.modules import failing
from ..module_utils.provision.gpu.facts import gather
from ..module_utils.provision.gpu.select import pin
from ..module_utils.provision.gpu.wait import until_free


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpus": {"type": "list", "elements": "str", "default": ["all"]},
            "timeout": {"type": "float", "default": 60},
            "ignore": {"type": "list", "elements": "str", "choices": ["gpu-held", "gpu-stuck"], "default": []},
        },
        supports_check_mode=True,
    )
    named, started = module.params["gpus"], time.monotonic()
    with failing(module):
        uuids = pin("all" if named == ["all"] else named, gather(probe=False), {})[0]
        if not module.check_mode:
            until_free(uuids, module.params["timeout"], module.params["ignore"])
    module.exit_json(changed=False, uuids=uuids, elapsed=round(time.monotonic() - started, 2))


if __name__ == "__main__":
    main()
