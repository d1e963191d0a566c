#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_prerequisites
short_description: Prepare a host to compile kernels while it serves
version_added: 0.1.0
description:
  - Creates the service account C(sglang), a system account with no login, if it is missing.
  - Installs a C++ compiler, libnuma and OpenSSL's headers, if they are missing.
extends_documentation_fragment: [hearth.sglang.common]
attributes:
  check_mode:
    details: Says what is missing.
options:
  system_packages:
    description: Whether to install packages.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Create the service account and install g++
  hearth.sglang.cuda_prerequisites:
"""

RETURN = r"""
packages:
  description: The packages that were missing.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base import defaults
from ..module_utils.base.modules import failing
from ..module_utils.provision.cuda import prerequisites


def main() -> None:
    module = AnsibleModule(
        argument_spec={"system_packages": {"type": "bool", "default": defaults.CUDA_SYSTEM_PACKAGES}},
        supports_check_mode=True,
    )
    with failing(module, OSError):
        packages = prerequisites.ensure_packages(module.check_mode) if module.params["system_packages"] else []
        created = prerequisites.ensure_account(module.check_mode)
    warning = prerequisites.account_warning()
    if warning:
        module.warn(warning)
    module.exit_json(changed=created or bool(packages), packages=packages)


if __name__ == "__main__":
    main()
