#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: validate
short_description: Resolve and check a host's SGLang services and settings on the controller
version_added: 0.1.0
description:
  - Lays each entry of C(sglang_services) over its recipe, checks it, and prints its checkpoint, engine and flags.
  - Makes every check of the roles' variables that C(site.yml) can make without a host.
  - Fails with every problem at once, each with its place and the fix.
  - Contacts no host and changes nothing.
extends_documentation_fragment: [hearth.sglang.common]
attributes:
  action:
    description: Runs on the controller alone.
    support: full
  check_mode:
    details: Does the same in check mode.
"""

EXAMPLES = r"""
- name: Check the inventory
  hearth.sglang.validate:
"""

RETURN = r"""
services:
  description: Each service by name, with its checkpoint, engine, aliases, GPUs, flags and gates.
  returned: success
  type: dict
written_out:
  description: Each service whose C(args) is a command, as an entry of C(sglang_services) that gives the same release.
  returned: when there are any
  type: list
  elements: dict
  version_added: 0.2.0
adopted:
  description: Each adopted server by name.
  returned: when there are any
  type: dict
idle_gpus:
  description: The GPUs that must stay empty.
  returned: when there are any
  type: str
notes:
  description: Warnings that do not stop a run, such as a misspelt variable or what was dropped from a command.
  returned: when there are any
  type: list
  elements: str
"""
