# SPDX-License-Identifier: Apache-2.0
"""The hosts and batch sizes that the run has scheduled."""

from __future__ import annotations

DOCUMENTATION = """
name: batches
short_description: Internal. The batches of the current rollout
version_added: 0.1.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Gives a play its C(hosts) and C(serial), as M(hearth.sglang.rollout) scheduled them. It is internal, and may change.
options:
  _terms:
    description: The wave, V(maintenance), V(promote) or V(rollback).
    required: true
    type: list
    elements: str
"""

EXAMPLES = """
- name: Promote
  hosts: "{{ lookup('hearth.sglang.batches', 'promote').hosts }}"
  serial: "{{ lookup('hearth.sglang.batches', 'promote').sizes }}"
  roles: [hearth.sglang.promote]
"""

RETURN = """
_raw:
  description: For each wave, C(hosts) in order and the C(sizes) of its batches.
  type: list
  elements: dict
"""

from itertools import chain
from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.fleet.board import Board
from ..plugin_utils.fleet.schedule import rollback_batches


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        board = Board()
        run = board.run()
        planned = {"maintenance": run.maintenance, "promote": run.promote}
        waves = [planned[term] if term in planned else rollback_batches(run, board.fleet(run.hosts)) for term in terms]
        return [{"hosts": [*chain(*wave)] or ["!all"], "sizes": list(map(len, wave)) or [1]} for wave in waves]
