# SPDX-License-Identifier: Apache-2.0
"""Ansible's default output, less what it would say around this collection's own tasks.

A plugin beside a playbook takes the place of Ansible's plugin of that name, so this needs no ansible.cfg. It is not
used if another stdout_callback is chosen.
"""

from __future__ import annotations

DOCUMENTATION = """
name: default
type: stdout
short_description: Ansible's default output, in brief for the tasks of hearth.sglang
description:
  - A task of the collection gets one line if it changes something, and none otherwise. A failure is said once.
  - Other tasks are shown as usual, and so is everything with C(-v).
extends_documentation_fragment:
  - default_callback
  - result_format_callback
"""

import importlib
import sys
import textwrap
from pathlib import Path
from typing import Any

from ansible import constants
from ansible_collections.hearth.sglang.plugins.plugin_utils.action import LATER

# Ansible has loaded this file under the name of its own plugin. Give the name back, to import that one.
del sys.modules[__name__]
AnsibleDefault: Any = importlib.import_module("ansible.plugins.callback.default").CallbackModule

PLAYBOOKS = Path(__file__).resolve().parents[1]
OUR_FOLDERS = {PLAYBOOKS, PLAYBOOKS.with_name("roles")}
# These can take many minutes, and say nothing meanwhile.
SLOW = ("hearth.sglang.nvidia_driver", "ansible.builtin.reboot")


def _is_ours(part: Any) -> bool:
    """Whether a play, block or task was written in this collection."""
    file = part.get_path().rpartition(":")[0]
    return bool(file) and not OUR_FOLDERS.isdisjoint(Path(file).resolve().parents)


def _is_rescued(task: Any) -> bool:
    """The playbooks rescue a failure only to give it to the summary."""
    block = task._parent
    while block:
        if getattr(block, "rescue", None) and _is_ours(block):
            return True
        block = block._parent
    return False


class CallbackModule(AnsibleDefault):
    def __init__(self) -> None:
        super().__init__()
        self._failed_hosts: set[str] = set()

    def _is_brief(self, part: Any) -> bool:
        return not self._display.verbosity and _is_ours(part)

    def v2_playbook_on_play_start(self, play: Any) -> None:
        if self._is_brief(play):
            self._play = play
        else:
            super().v2_playbook_on_play_start(play)

    def v2_playbook_on_no_hosts_matched(self) -> None:
        if not self._is_brief(self._play):
            super().v2_playbook_on_no_hosts_matched()

    def v2_playbook_on_include(self, included_file: Any) -> None:
        if not self._is_brief(included_file._task):
            super().v2_playbook_on_include(included_file)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        if not self._is_brief(task):
            super().v2_playbook_on_task_start(task, is_conditional)
            return
        self._last_task_name = None  # or a diff would stand under the name of an earlier task
        if task.action in SLOW:
            self._display.display(f"{task.name} ...")

    def v2_runner_on_skipped(self, result: Any) -> None:
        if not self._is_brief(result.task):
            super().v2_runner_on_skipped(result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        if not self._is_brief(result.task):
            super().v2_runner_item_on_skipped(result)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        if not self._is_brief(result.task):
            super().v2_runner_item_on_ok(result)

    def v2_runner_on_ok(self, result: Any) -> None:
        if not self._is_brief(result.task) or self._run_is_verbose(result):
            super().v2_runner_on_ok(result)
            return
        self._handle_warnings(result.result)
        if result.result.get("changed") and not result.result.get("announced"):
            self._display.display(f"changed: [{result.host.name}] {result.task.name}", color=constants.COLOR_CHANGED)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not self._is_brief(result.task):
            super().v2_runner_on_failed(result, ignore_errors)
            return
        self._handle_warnings(result.result)
        result.result.pop("exception", None)  # it would repeat the message, with an excerpt of the playbook
        crashed = "module_stderr" in result.result
        if self._is_left_to_the_summary(result) and not crashed:
            return
        _format, origin = constants.config.get_config_value_and_origin(
            "result_format", plugin_type="callback", plugin_name=self._load_name
        )
        if crashed or origin != "default":  # a format that the user has asked for
            super().v2_runner_on_failed(result, ignore_errors)
            return
        lines = [str(result.result.get("msg", "")), *result.result.get("notes", [])]  # JSON would make them one
        text = textwrap.indent("\n".join(lines), "  ")
        self._display.display(f"fatal: [{result.host.name}]: FAILED!\n{text}", color=constants.COLOR_ERROR)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        recorded = "operation" in result.task.args  # only the collection's action plugins note a lost host
        if not (self._is_brief(result.task) and recorded and self._is_left_to_the_summary(result)):
            super().v2_runner_on_unreachable(result)

    def _is_left_to_the_summary(self, result: Any) -> bool:
        """The summary has a host's first failure, and any that an action plugin has handed to it."""
        first = result.host.name not in self._failed_hosts
        self._failed_hosts.add(result.host.name)
        return result.result.get("msg") == LATER or (first and _is_rescued(result.task))
