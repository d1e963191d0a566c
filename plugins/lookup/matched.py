# SPDX-License-Identifier: Apache-2.0
"""A play's pattern, once it is seen to match a host. Ansible itself skips a play that has none, and ends with 0."""

from __future__ import annotations

DOCUMENTATION = """
name: matched
short_description: Internal. A pattern that must match a host
version_added: 0.3.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Gives a play its C(hosts), and fails if the inventory and C(--limit) leave it none. It is internal, and may change.
options:
  _terms:
    description: The name of a group or a host.
    required: true
    type: list
    elements: str
  or_else:
    description: A group that a later play of the run works on. It is enough if the limit leaves one of its hosts.
    type: str
"""

EXAMPLES = """
- name: Prepare every host
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  roles: [hearth.sglang.preflight]
"""

RETURN = """
_raw:
  description: The names as they were given.
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any, NoReturn

from ansible import context
from ansible.inventory.manager import InventoryManager
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

NEED_NO_HOST = ("syntax", "listtasks", "listtags")  # ansible-playbook's options


def refuse(message: str) -> NoReturn:
    """End the run. An AnsibleError would come wrapped in two others, each with an excerpt of the playbook."""
    Display().error(message)
    raise SystemExit(4)  # as for any playbook that Ansible cannot begin


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        if not any(context.CLIARGS.get(option) for option in NEED_NO_HOST):
            for name in terms:
                self.require_host(name, variables["groups"], variables.get("ansible_limit"), kwargs.get("or_else"))
        return terms

    def require_host(self, name: str, groups: Mapping[str, list[str]], limit: str | None, or_else: str | None) -> None:
        if name != "localhost" and not groups.get(name) and name not in groups["all"]:
            refuse(
                f"The inventory has no host in the group {name}, so nothing was done. "
                "Check the path after -i, and the group's name."
            )
        if not limit:
            return
        inventory = InventoryManager(self._loader, parse=False)  # a lookup is not given the run's own
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        inventory.subset(limit)
        if not inventory.get_hosts(name) and not (or_else in groups and inventory.get_hosts(or_else)):
            refuse(f"--limit {limit} leaves no host of {name}, so nothing was done. Correct or remove it.")
