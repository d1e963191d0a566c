#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_repository
short_description: Add NVIDIA's package repository, with its signing key checked
version_added: 0.1.0
description:
  - Adds NVIDIA's CUDA repository, or a mirror, to apt or dnf, and installs nothing.
  - The key is trusted only if it has the expected fingerprint. A repository that cannot be read is not left behind.
  - An apt source that already lists the same address, such as that of C(cuda-keyring), is used as it is.
extends_documentation_fragment: [hearth.sglang.common, hearth.sglang.repository]
attributes:
  check_mode:
    details: Says whether the repository would be added, without contacting it.
options:
  container_toolkit:
    description: Also add the container toolkit's own repository to apt, if no source has that toolkit, as on Debian 13.
    type: bool
    default: false
    version_added: 0.2.0
  container_repository_url:
    description: The address above C(stable/deb/) of that repository. The key's options apply to a mirror of it.
    type: str
    default: https://nvidia.github.io/libnvidia-container
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Add a mirror of NVIDIA's repository
  hearth.sglang.nvidia_repository:
    repository_url: https://mirror.example.org/cuda/repos
"""

RETURN = r"""
url:
  description: The repository's folder for this host.
  returned: success
  type: str
fingerprint:
  description: The fingerprint of the key that is trusted for it.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.modules import failing, options_of
from ..module_utils.provision.driver.repository import set_up
from ..module_utils.provision.driver.settings import Settings


def main() -> None:
    names = ("repository_url", "container_toolkit", "container_repository_url", "key_url", "key_fingerprint")
    module = AnsibleModule({name: options_of(Settings)[name] for name in names}, supports_check_mode=True)
    with failing(module, OSError):
        changed, source = set_up(Settings.from_dict(module.params), module.check_mode)
    module.exit_json(changed=changed, url=source.url, fingerprint=source.fingerprints[0])


if __name__ == "__main__":
    main()
