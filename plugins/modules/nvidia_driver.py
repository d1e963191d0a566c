#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_driver
short_description: Install, pin and prove NVIDIA's driver
version_added: 0.1.0
description:
  - The work of the role C(hearth.sglang.nvidia_driver), all but the reboot.
  - Leaves a good-enough driver alone. A change is simulated, done as one transaction, and taken back if it yields
    no kernel module.
  - Ends with a real allocation on the GPUs, or with a pending reboot, which is not a failure.
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.common.diff_mode
  - hearth.sglang.repository
attributes:
  check_mode:
    details: Makes the same decision and the same refusals, without asking the repository what it has.
  diff_mode:
    details: Shows the driver's packages before and after a real run; in check mode only the plan.
    support: partial
options:
  manage:
    description: Whether the driver may be touched at all.
    type: bool
    default: true
  version:
    description: A branch or a full version. When empty, any driver from O(minimum_version) up is kept.
    type: str
    default: ""
  minimum_version:
    description: The oldest driver that is good enough.
    type: str
    default: "580"
  flavour:
    description: Which kernel modules. V(auto) installs the open ones, and keeps proprietary ones that suit the cards.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  fabric_manager:
    description: Whether to install and run Fabric Manager. V(auto) does so on hosts with NVSwitches.
    type: str
    choices: [auto, always, never]
    default: auto
  persistence:
    description: Run the persistence daemon, with persistence mode on.
    type: bool
    default: true
  allow_live_change:
    description: Allow a driver change, or a reboot, while the GPUs are in use.
    type: bool
    default: false
  reboot:
    description: Whether the caller is willing to reboot. The module never reboots; see RV(reboot).
    type: bool
    default: false
  local:
    description: Whether Ansible runs on this same host, which rules a reboot out.
    type: bool
    default: false
  timeout:
    description: Seconds that one package operation may take.
    type: int
    default: 3600
"""

EXAMPLES = r"""
- name: Run the newest release of branch 580, and stay on it
  hearth.sglang.nvidia_driver:
    version: "580"
"""

RETURN = r"""
state:
  description: V(ready), V(reboot_pending), V(no_gpu) or V(unmanaged); in check mode also V(would_change).
  returned: success
  type: str
msg:
  description: The state, for a person.
  returned: always
  type: str
reboot:
  description: Whether a reboot is pending and the options allow it.
  returned: success
  type: bool
ansible_facts:
  description: C(hearth_gpu), as M(hearth.sglang.gpu_facts) returns it, read after the work.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.modules import failing, options_of
from ..module_utils.provision.driver.converge import converge
from ..module_utils.provision.driver.settings import FABRIC_MANAGER, FLAVOURS, Settings


def main() -> None:
    options = {name: option for name, option in options_of(Settings).items() if not name.startswith("container_")}
    options["flavour"]["choices"], options["fabric_manager"]["choices"] = FLAVOURS, FABRIC_MANAGER
    module = AnsibleModule({**options, "local": {"type": "bool", "default": False}}, supports_check_mode=True)
    with failing(module, OSError):
        outcome = converge(Settings.from_dict(module.params), module.check_mode, module.params["local"])
    planned = outcome.state == "would_change"
    module.exit_json(
        changed=outcome.changed,
        state=outcome.state,
        msg=outcome.message,
        reboot=outcome.reboot,
        diff={"prepared": outcome.message} if planned else {"before": outcome.before, "after": outcome.after},
        ansible_facts={"hearth_gpu": outcome.facts},
    )


if __name__ == "__main__":
    main()
