# SPDX-License-Identifier: Apache-2.0
"""Resolve one host's inventory on the controller."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.errors import HearthError
from ..plugin_utils import balancer, task_file
from ..plugin_utils.inventory.api import inventory_folders, written_out_from_vars
from ..plugin_utils.inventory.describe import describe
from ..plugin_utils.settings import Settings


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS: frozenset[str] = frozenset()

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = {**super().run(tmp, task_vars), "changed": False}
        task_vars = task_vars or {}
        settings = Settings(task_vars, self._templar)
        slips = [str(slip) for slip in settings.slips(self._task)]
        remarks = [*slips, *_read_as_inventory(task_vars)]
        try:
            if "balancer" in task_vars["group_names"]:
                result["balancer"] = balancer.describe(balancer.wanted(task_vars, self._templar))
                if "gpu" not in task_vars["group_names"]:
                    return {**result, **({"notes": slips} if slips else {}), "_ansible_verbose_always": True}
            wanted = settings.inventory({}, [])["wanted"]
            if tasks := settings.wide("maintenance_")["tasks"]:
                task_file.find("maintenance_tasks", tasks, task_vars.get("inventory_dir"))
        except HearthError as error:
            return {**result, "failed": True, "msg": str(error), **({"notes": remarks} if remarks else {})}
        wanted["notes"] += remarks
        if entries := written_out_from_vars(task_vars, self._templar, wanted):
            result["written_out"] = entries
        if not wanted["services"] and not wanted["adopt"]:
            wanted["notes"].append("sglang_services is missing or empty for this host. Check the name of its group.")
        return {**result, **describe(wanted), "_ansible_verbose_always": True}


def _read_as_inventory(task_vars: dict[str, Any]) -> list[str]:
    return [
        f"Ansible reads the files in {folder / name} as inventories, and warns of them. "
        f"Move that folder to {folder.absolute().parent / name}, where it is found too."
        for folder in inventory_folders(task_vars)
        for name in ("recipes", "patches", "templates")
        if (folder / name).is_dir()
    ]
