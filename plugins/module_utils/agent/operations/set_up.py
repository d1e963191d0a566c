"""Installing the guard, and with it bringing the host's records up to date."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from ...base.files import FORMAT
from ...model.machine import Machine
from ...model.protocol import Caller, Done, SetUp
from ...serving.actions.finish import name_units
from ...serving.change import monitoring, rewrite, routing
from ...serving.change.lease import Busy, host_lock, load_change, take_over
from ...serving.generation.state import load_state
from ...serving.release.store import load_releases
from ...serving.reports.overview import live_generation
from ..machine import setup
from ..machine.real import RealMachine


def set_up(machine: Machine, caller: Caller, request: SetUp) -> Done:
    changed = machine.config.format < FORMAT or not machine.is_set_up(request.inventory["agent"])
    if changed and not caller.check_mode:
        _install(machine, caller, request)
        name_units(machine, load_state(machine).current, load_releases(machine))  # which orders a shutdown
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
            _describe_anew(machine)
        return
    migrated = RealMachine(replace(machine.config, format=FORMAT))
    with take_over(migrated, caller.run):
        rewrite.all_records(migrated)
        _describe_anew(migrated)
    setup.install(migrated.config, agent, request.archive)


def _describe_anew(machine: Machine) -> None:
    """New code may tell the router other things about the same engines."""
    routing.refresh(machine)
    live = live_generation(load_state(machine), load_change(machine))
    if live["services"]:
        monitoring.publish(machine, live)
