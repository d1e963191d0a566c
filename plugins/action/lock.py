# SPDX-License-Identifier: Apache-2.0
"""Write the lock of one SGLang version, on the controller."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.errors import HearthError
from ..module_utils.base.files import write_atomic
from ..module_utils.base.system.secrets import hide
from ..plugin_utils.inventory import engines
from ..plugin_utils.lock import lock_text
from ..plugin_utils.settings import Settings


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS: frozenset[str] = frozenset()

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        try:
            path = self._write(task_vars or {})
        except (HearthError, OSError) as error:
            return {**result, "failed": True, "msg": hide(str(error))}
        verb = "would be" if self._task.check_mode else "is"
        message = f"The lock {verb} in {path}. Name that file as `lock` under the service's `engine`."
        return {**result, "changed": True, "path": str(path), "msg": message, "_ansible_verbose_always": True}

    def _write(self, task_vars: dict[str, Any]) -> Path:
        settings = Settings(task_vars, self._templar)
        asked = settings.wide("lock_")
        if not asked["version"]:
            raise HearthError(f"Say which SGLang to lock, as in -e lock_version={engines.DEFAULT_VERSION}.")
        version, packages = engines.exact_version(asked["version"]), engines.requirements(asked["packages"])
        beside = Path(task_vars.get("inventory_dir") or Path.cwd())
        path = beside / Path(asked["file"] or f"sglang-{version}.txt").expanduser()
        if os.path.lexists(path):
            raise HearthError(
                f"{path} is there already, and another text would rebuild the services that name it. "
                "Delete it first, or choose another name with -e lock_file=NAME."
            )
        text = lock_text(version, packages, settings.role("sglang_build"))
        if not self._task.check_mode:
            write_atomic(path, text)
        return path
