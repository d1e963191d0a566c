# SPDX-License-Identifier: Apache-2.0
"""Read an engine's patches and lock on the controller, as a service's are, so that both get the same build."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.inventory import engines
from ..plugin_utils.inventory.layers import Layer
from ..plugin_utils.inventory.problems import Problems


class ActionModule(ActionBase):
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        task_vars = task_vars or {}
        places = [task_vars.get("inventory_dir"), task_vars.get("playbook_dir"), *self._task.get_search_path()]
        problems = Problems()
        layer = Layer({"engine": self._task.args.get("engine")}, [Path(place) for place in places if place], problems)
        engine = engines.merge([layer])[0]
        if problems.errors:
            return {**result, "failed": True, "msg": "\n".join(problems.errors)}
        arguments, in_background = {**self._task.args, "engine": engine}, bool(self._task.async_val)
        return {**result, **self._execute_module(None, arguments, task_vars=task_vars, wrap_async=in_background)}
