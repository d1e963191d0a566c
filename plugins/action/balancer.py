# SPDX-License-Identifier: Apache-2.0
"""Work out a balancer's settings from the inventory, and send them with its programs."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.base.errors import HearthError
from ..module_utils.provision.router.sources import read_sources
from ..plugin_utils import balancer
from ..plugin_utils.settings import Settings

display = Display()


class ActionModule(ActionBase):
    _VALID_ARGS: frozenset[str] = frozenset()

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = {**super().run(tmp, task_vars), "changed": False}
        task_vars = task_vars or {}
        settings = Settings(task_vars, self._templar)
        for slip in settings.slips(self._task):
            display.warning(str(slip))
        try:
            request = {**balancer.wanted(task_vars, self._templar), "layout": settings.layout()}
        except HearthError as error:
            return {**result, "failed": True, "msg": str(error)}
        request["settings"]["sources"] = read_sources()
        text = json.dumps({**request, "program": balancer.prober_program()})  # one string, so that none is logged
        result.update(self._execute_module("hearth.sglang.balancer", {"request": text}, task_vars=task_vars))
        if "url" not in result:
            return result
        here = task_vars["inventory_hostname"]
        problems = [f"The balancer {here} leaves out {name}: {why}." for name, why in result["problems"].items()]
        if not result["hosts"]:
            return {**result, "failed": True, "msg": "\n".join([f"The balancer {here} reaches no host.", *problems])}
        for problem in problems:
            display.warning(problem)
        display.display(f"The balancer {here} answers at {result['url']} for {', '.join(result['hosts'])}.")
        return result
