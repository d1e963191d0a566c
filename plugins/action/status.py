# SPDX-License-Identifier: Apache-2.0
"""Read each host, and then show them all."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from typing import cast

from ansible.errors import AnsibleConnectionFailure

from ..module_utils.base.errors import HearthError
from ..module_utils.base.files import write_atomic
from ..module_utils.base.system.secrets import hide
from ..module_utils.model import protocol
from ..plugin_utils.action import HearthAction, Operation, Result
from ..plugin_utils.fleet import status
from ..plugin_utils.fleet.status import Reading


class ActionModule(HearthAction):
    def operations(self) -> Iterable[Operation]:
        yield from (self.read_status, self.show, self.verdict)

    def read_status(self) -> Result:
        """A host that cannot be read fails later, so that the table has it."""
        self.settings.wide("status_")  # refuses a variable of the wrong type, by its name
        try:
            found = self.ask(protocol.ReadStatus(bool(self.settings.role("checkpoint")["token"])))
            found["status"]["drift"] += self._from_the_inventory()
            reading = Reading(status=found["status"], lines=found["lines"], error="", unreachable=False)
        except (HearthError, AnsibleConnectionFailure) as error:
            reading = Reading(status=None, lines=[], error=hide(str(error)), unreachable=False)
            reading["unreachable"] = isinstance(error, AnsibleConnectionFailure)
        return {"reading": json.dumps(reading)}

    def _from_the_inventory(self) -> list[str]:
        """A comparison that could not be made is never taken for one that found nothing."""
        try:
            return [hide(text) for text in self.ask(protocol.CompareInventory(self.inventory()))]
        except HearthError as error:
            return [hide(f"it cannot be compared with the inventory: {str(error).rstrip('.')}")]

    def _reading(self, host: str) -> Reading:
        """What the playbook has registered."""
        return cast(Reading, json.loads(self.task_vars["hostvars"][host]["_hearth_read"]["reading"]))

    def show(self) -> Result:
        """Returns hearth_status for each host that has one."""
        readings = {str(host): self._reading(host) for host in self.task_vars["ansible_play_hosts"]}
        statuses = {host: each["status"] for host, each in readings.items() if each["status"]}
        status.add_peer_drift(statuses)
        self.say(status.table(readings), prefix=False, spaced=True)
        for host, reading in readings.items():
            self.host = host  # which begins each line
            self.say(status.details(reading), spaced=True)
        path = self.settings.report_dir() / "status.json"
        try:
            write_atomic(path, json.dumps(status.document(readings, time.time()), indent=1) + "\n", 0o600)
            self.say([f"Status: {path}"], prefix=False, spaced=True)
        except OSError as error:
            self.say([f"WARNING: no status.json was written to promote_report_dir: {error}"], prefix=False)
        return {"statuses": statuses}

    def verdict(self, drift: list[str]) -> Result:
        reading = self._reading(self.host)
        if reading["error"]:
            return {"unreachable" if reading["unreachable"] else "failed": True, "msg": reading["error"]}
        if drift and self.settings.wide("status_")["fail_on_drift"]:
            return {"failed": True, "msg": f"The host has drifted: {'; '.join(drift)}."}
        return {}
