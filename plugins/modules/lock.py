#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: lock
short_description: Write the lock of one SGLang version on the controller
version_added: 0.3.0
description:
  - Resolves C(lock_version) with C(lock_packages), and writes every package's version and hashes to C(lock_file).
  - Asks the index that the variables of the role C(sglang_build) name.
  - Fails, and writes nothing, if the version does not resolve or the file is there already.
  - Contacts no host. The controller must run Linux.
extends_documentation_fragment: [hearth.sglang.common]
attributes:
  action:
    description: Runs on the controller alone.
    support: full
  check_mode:
    details: Resolves the version, and writes nothing.
"""

EXAMPLES = r"""
- name: Lock SGLang 0.5.23 beside the inventory
  hearth.sglang.lock:
  vars:
    lock_version: 0.5.23
  run_once: true
"""

RETURN = r"""
path:
  description: The lock's file on the controller.
  returned: success
  type: str
"""
