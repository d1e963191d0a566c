"""Installing the guard, and with it bringing the host's records up to date."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from ...base.files import FORMAT
from ...model.machine import Machine
from ...model.protocol import Caller, Done, SetUp
from ...serving.change import rewrite, routing
from ...serving.change.lease import Busy, host_lock, take_over
from ..machine import setup
from ..machine.real import RealMachine


def set_up(machine: Machine, caller: Caller, request: SetUp) -> Done:
    changed = machine.config.format < FORMAT or not machine.is_set_up(request.inventory["agent"])
    if changed and not caller.check_mode:
        _install(machine, caller, request)
    store, has_token = machine.layout.checkpoints, bool(request.inventory["settings"]["checkpoint"]["token"])
    if machine.checkpoints.exposed(store, has_token):
        changed = True
        if not caller.check_mode:
            machine.checkpoints.close(store, has_token)
    return {"changed": changed, "lines": []}


def _install(machine: Machine, caller: Caller, request: SetUp) -> None:
    """The earlier guard is gone before any record changes. The settings change last, so a next run carries on."""
    agent = request.inventory["agent"]
    setup.install(machine.config, agent, request.archive)
    if machine.config.format == FORMAT:
        with suppress(Busy), host_lock(machine, patience=0):
            routing.refresh(machine)  # new code may describe an engine otherwise
        return
    migrated = RealMachine(replace(machine.config, format=FORMAT))
    with take_over(migrated, caller.run):
        rewrite.all_records(migrated)
        routing.refresh(migrated)
    setup.install(migrated.config, agent, request.archive)
