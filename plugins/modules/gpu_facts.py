#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather facts about NVIDIA GPUs and their driver
version_added: 0.1.0
description:
  - Reports the GPUs on the PCI bus and those that the driver sees, who holds their memory, and the driver's versions.
  - Never fails for an absent, broken or hung driver. C(state) and C(problem) say which way the host is broken.
extends_documentation_fragment: [hearth.sglang.common, hearth.sglang.layout]
attributes:
  check_mode:
    details: Changes nothing in any mode.
options:
  probe:
    description:
      - Whether to prove that CUDA works, by C(cuInit) and a real allocation on each card that nobody uses.
      - Without it, V(working) only means that the driver lists its cards, and their C(bandwidth) is not known.
    type: bool
    default: true
  timeout:
    description: Seconds to wait for each answer from the driver before the state is V(hung).
    type: float
    default: 20
"""

EXAMPLES = r"""
- name: Read the GPUs
  hearth.sglang.gpu_facts:

- name: Stop unless CUDA works
  ansible.builtin.assert:
    that: ansible_facts.hearth_gpu.state == "working"
    fail_msg: "{{ ansible_facts.hearth_gpu.problem }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: complex
  contains:
    hearth_gpu:
      description: The host's GPUs.
      type: complex
      contains:
        state:
          description: One of V(working), V(no_gpu), V(no_driver), V(reboot_pending), V(broken) and V(hung).
          type: str
        reason:
          description: A stable word for what is wrong, such as V(secure_boot). Null on a working host.
          type: str
        problem:
          description: What is wrong and how to mend it. Null on a working host.
          type: str
        probed:
          description: Whether CUDA itself was tried.
          type: bool
        pci:
          description: Each GPU on the bus, with C(address), C(device_id), the bound C(driver) and C(architecture).
          type: list
          elements: dict
        nvswitches:
          description: The number of NVSwitches on the bus.
          type: int
        gpus:
          description:
            - Each GPU that the driver sees, with C(index), C(uuid), C(name), C(address), C(compute_capability),
              C(memory_total) and C(memory_used) in bytes, peak memory C(bandwidth) in bytes a second,
              C(utilization) in per cent, C(mig), C(link) (V(nvlink) or V(pcie)), C(fault), and C(allocation)
              (V(passed), V(failed) or V(skipped)).
            - A card with no memory of its own, such as the GB10, has C(unified), and the host's memory as its total.
            - Its C(holders) have C(pid), C(process), the systemd C(unit), and C(memory) in bytes.
          type: list
          elements: dict
        driver:
          description:
            - The C(loaded) and C(installed) versions, and the C(flavour), V(open) or V(proprietary).
            - C(module) and C(library) are the versions on disk of the running kernel's module and of libcuda.
          type: dict
        secure_boot:
          description: Whether Secure Boot is on.
          type: bool
        container:
          description: Whether the host is a container.
          type: bool
        toolkits:
          description: Each CUDA toolkit, with C(version) and C(home).
          type: list
          elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.layout import Layout
from ..module_utils.provision.gpu.facts import gather


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "probe": {"type": "bool", "default": True},
            "timeout": {"type": "float", "default": 20},
            "layout": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    options = module.params
    if options["timeout"] <= 0:
        module.fail_json(msg=f"timeout is {options['timeout']:g}. Give a number of seconds above 0.")
    facts = gather(options["probe"], options["timeout"], Layout.from_dict(options["layout"]))
    module.exit_json(changed=False, ansible_facts={"hearth_gpu": facts})


if __name__ == "__main__":
    main()
