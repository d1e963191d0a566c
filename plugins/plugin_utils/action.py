"""What the collection's own action plugins share: calling the host, and talking to the operator."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.base.errors import HearthError
from ..module_utils.base.layout import VERIFY_CODE
from ..module_utils.base.system.secrets import hide
from ..module_utils.model.pins import Pinned
from ..module_utils.model.protocol import (
    PINNED,
    AskWhyKilled,
    Diff,
    Done,
    Inventory,
    ReadOverview,
    ReadPins,
    Reply,
    Request,
    Wish,
)
from .fleet.board import Board
from .fleet.run import CHANGE_ID, SILENT, Outcome, Phase
from .inventory import earlier
from .settings import Settings, agent_digest, preload

Result = dict[str, Any]  # of a task
Operation = Callable[..., Result]
LATER = "The reason is at the end of this run."
FIRST_OPERATIONS = ("survey", "check", "read_status", "read_upkeep", "verify", "prune", "uninstall")  # of each playbook
display = Display()
preload()


class HearthAction(ActionBase):
    def operations(self) -> Iterable[Operation]:
        """A task's `operation` is the name of one of these methods, and its other arguments are that method's."""
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        result = {**super().run(tmp, task_vars), "changed": False}
        self.task_vars = task_vars or {}
        self.host = str(self.task_vars["inventory_hostname"])
        self.settings, self.board = Settings(self.task_vars, self._templar), Board()
        self.progress = self.board.progress(self.host)
        self.change = self.progress.change or self.board.run().id
        arguments, known = dict(self._task.args), {method.__name__: method for method in self.operations()}
        try:
            if arguments.get("operation") not in known:
                raise HearthError(f"operation must be one of {', '.join(known)}.")
            self.check_names(arguments)
            return {**result, **known[arguments.pop("operation")](**arguments)}
        except HearthError as error:
            return {**result, **self.failed(Outcome.FAILED, str(error))}
        except AnsibleConnectionFailure as error:
            if self.progress.overview or self.progress.phase is not Phase.PREPARE:
                failure = self.failed(Outcome.LOST, f"The connection was lost. The host settles by itself: {error}")
            else:
                failure = self.failed(Outcome.UNREACHABLE, error.message)
            if self.may_drop_host():
                raise
            return {**result, **failure}

    def cleanup(self, force: bool = False) -> None:
        """Remove Ansible's folder on the host. A connection that drops now must not fail a finished task."""
        with suppress(AnsibleConnectionFailure):
            super().cleanup(force)

    def check_names(self, arguments: dict[str, Any]) -> None:
        """Warn of misspelt variables. A rollback stops at one after -e, since it would go somewhere else."""
        operation = arguments["operation"]
        rollback = operation == "overview" or (operation == "rollback" and not arguments.get("undo_run"))
        slips = self.settings.slips(self._task, rollback) if rollback or operation in FIRST_OPERATIONS else []
        if stopping := [str(slip) for slip in slips if rollback and slip.on_command_line]:
            raise HearthError(
                f"{' '.join(stopping)} Nothing was rolled back. Correct or remove it, and run this again."
            )
        for slip in slips:
            display.warning(str(slip))  # Ansible shows it once, however many hosts have it

    def failed(self, outcome: Outcome, message: str) -> Result:
        message = hide(message)
        self.progress.fail(outcome, message)
        self.save()
        if outcome is Outcome.FAILED and self.progress.overview and self._requires_connection:
            self.look_again()
        return {"failed": True, "msg": self.for_now(message)}

    def look_again(self) -> None:
        """The summary says what serves after a failure, not what the run saw when it began."""
        with suppress(HearthError, AnsibleConnectionFailure):
            self.progress.overview, self.progress.in_doubt = self.ask(ReadOverview()), False
            self.save()

    def for_now(self, message: str) -> str:
        """Ansible shows a task's error twice. Where a summary will follow, the reason is left to that."""
        return LATER if self.board.run().hosts and not display.verbosity else message

    def may_drop_host(self) -> bool:
        """Ansible runs nothing more for an unreachable host, and a playbook needs one host for its summary."""
        if self.board.run().hosts and self.progress.outcome is Outcome.FAILED:  # its reason has yet to be said
            return False
        left = self.board.fleet(self.task_vars["ansible_play_hosts"]).values()
        return not self.board.run().hosts or any(each.outcome not in SILENT for each in left)

    def save(self) -> None:
        self.board.save(self.host, self.progress)

    def wish(self) -> Wish:
        """Where the operator wants a rollback to go."""
        options = self.settings.role("promote")
        to = options["rollback_to"]
        if to is not None and to.isdecimal():
            to = int(to)
        elif to is not None and not CHANGE_ID.match(to):
            raise HearthError(f"promote_rollback_to is {to!r}. Give a generation's number, or the id of its change.")
        return Wish(to, options["rollback_service"] or None, options["rollback_change"] or None)

    def ask(self, request: Request[Reply]) -> Reply:
        """Have the host answer. module_utils/agent/operations/table.py says which code does."""
        arguments = request.encode(self.change, self.host, self.progress.known_rollback)
        packed = base64.b64encode(arguments["request"].encode()).decode()
        installed = {**arguments, "request": packed, "version": agent_digest(), "verify": list(VERIFY_CODE)}
        result = self._execute_module("hearth.sglang.agent", installed, task_vars=self.task_vars)
        if not result.get("failed") and "reply" not in result:  # a bare host, or one set up by another version
            result = self._execute_module("hearth.sglang.host", arguments, task_vars=self.task_vars)
        if result.get("failed"):
            if "module_stderr" in result and not isinstance(request, AskWhyKilled):  # it died without a word
                self.ask(AskWhyKilled())
            detail = "\n".join(str(result[key]) for key in ("msg", "module_stderr") if result.get(key))
            raise HearthError(detail or "The collection's code failed on the host, and gave no reason.")
        reply = json.loads(result["reply"])
        if isinstance(reply, dict) and PINNED in reply:
            self.keep_to(reply[PINNED])
            vars(request)["inventory"].update(wanted=self.inventory()["wanted"], knows_pins=True)
            return self.ask(request)
        return cast(Reply, reply)

    def keep_to(self, pinned: Pinned) -> None:
        self.progress.pinned = earlier.texts_of(pinned)
        self.save()

    def pinned(self) -> dict[str, str]:
        """What this host's services keep of the collection's supplies, as far as is known. The fleet's word wins."""
        return {**(self.progress.pinned or {}), **self.board.run().supplied.get(self.host, {})}

    def inventory(self) -> Inventory:
        """What the inventory asks of this host, with what the fleet has agreed on."""
        run, survey = self.board.run(), self.progress.survey
        pins = {**run.pins.get(self.host, {}), **(survey["trees"] if survey else {})}
        try:
            inventory = self.settings.inventory(pins, run.restart.get(self.host, []), self.pinned())
        except HearthError:
            if not self._learn_pins():
                raise
            return self.inventory()
        return {**inventory, "knows_pins": self.progress.pinned is not None}

    def _learn_pins(self) -> bool:
        """Whether the host has some that were not known. An inventory may suit them, and not today's supplies."""
        with suppress(HearthError, AnsibleConnectionFailure):
            if self.progress.pinned is None and not self.settings.wide("hearth_")["update_pins"]:
                self.keep_to(self.ask(ReadPins()))
                return bool(self.progress.pinned)
        return False

    def tell(self, reply: Done) -> Result:
        self.say(reply["lines"])
        return {"changed": reply["changed"]}

    def diff(self, *diffs: Diff) -> Result:
        return {"diff": [each for each in diffs if each["before"] != each["after"]]} if self._task.diff else {}

    def say(self, lines: Iterable[str], prefix: bool = True, spaced: bool = False) -> None:
        """Plain text, which no callback turns into JSON."""
        several = prefix and len(self.task_vars.get("groups", {}).get("gpu", ())) > 1
        text = hide("\n".join(f"[{self.host}] {line}" if several else line for line in lines))
        if text:
            display.display(
                "\n" * spaced + "".join(char if char.isprintable() or char == "\n" else " " for char in text)
            )
