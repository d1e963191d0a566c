# SPDX-License-Identifier: Apache-2.0
"""Send the router's files along with its module, since Ansible ships only Python, and the adopted servers' ports."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action.normal import ActionModule as Normal
from ansible.utils.display import Display

from ..module_utils.base.errors import HearthError
from ..module_utils.provision.router.sources import read_sources
from ..plugin_utils.inventory.api import wanted_from_vars
from ..plugin_utils.settings import Settings


class ActionModule(Normal):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        for slip in Settings(task_vars or {}, self._templar).slips(self._task):  # the role can be run alone
            Display().warning(str(slip))
        self._task.args["sources"] = read_sources()
        if task_vars and task_vars.get("sglang_adopt"):
            try:
                adopted = wanted_from_vars(task_vars, self._templar)["adopt"]
            except HearthError as error:
                return {"failed": True, "msg": str(error)}
            self._task.args["adopted_ports"] = [spec["port"] for spec in adopted]
        return dict(super().run(tmp, task_vars))
