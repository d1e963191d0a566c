"""Which code answers each request of protocol.py."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...base.errors import HearthError
from ...model import protocol
from ...model.config import HostConfig
from ...model.machine import Machine
from ...model.protocol import Caller
from ...serving.actions import execute
from ...serving.change import rollback_mark
from ...serving.change.trial_records import read_comparison
from ...serving.opening import lay_down, promote, restore, rollback
from ...serving.reports.overview import overview
from ...serving.trials.comparison import compare
from ..machine import setup
from ..machine.config import load_config, stored_config
from ..machine.real import RealMachine
from . import (
    failure_report,
    inventory_drift,
    jobs,
    keys,
    maintenance,
    past,
    pins,
    prune,
    restart,
    set_up,
    status,
    survey,
    variants,
    verify,
)


def _read_overview(machine: Machine, caller: Caller, request: protocol.ReadOverview) -> protocol.Overview:
    return overview(machine)


def _ask_why_killed(machine: Machine, caller: Caller, request: protocol.AskWhyKilled) -> None:
    rollback_mark.require_not_ended(machine, caller.run)
    rollback_mark.require_no_rollback_since(machine, caller)


def _uninstall(machine: Machine, caller: Caller, request: protocol.Uninstall) -> protocol.Uninstalled:
    from .uninstall import uninstall

    return uninstall(machine, caller, request)


OPERATIONS: dict[type[protocol.Request[Any]], Callable[[Machine, Caller, Any], object]] = {
    protocol.Survey: survey.survey,
    protocol.SetUp: set_up.set_up,
    protocol.SetKeys: keys.set_keys,
    protocol.StartJobs: jobs.start_jobs,
    protocol.AwaitJobs: jobs.await_jobs,
    protocol.LayDown: lay_down.lay_down,
    protocol.Promote: promote.promote,
    protocol.SurveyComparison: variants.survey_comparison,
    protocol.Compare: compare,
    protocol.ReadComparison: read_comparison,
    protocol.ReadReferences: verify.read_references,
    protocol.Approve: promote.approve,
    protocol.DoStep: execute.do_step,
    protocol.Renew: execute.renew,
    protocol.Restore: restore.restore,
    protocol.Rollback: rollback.rollback,
    protocol.CheckRollback: rollback.check,
    protocol.ReadPast: past.read_past,
    protocol.Glance: past.glance,
    protocol.AskWhyKilled: _ask_why_killed,
    protocol.ProveRollback: verify.prove_rollback,
    protocol.ReadRestartable: restart.restartable,
    protocol.Restart: restart.restart,
    protocol.ReadPins: pins.read_pins,
    protocol.ReadOverview: _read_overview,
    protocol.ReadStatus: status.status,
    protocol.CompareInventory: inventory_drift.compare_inventory,
    protocol.ReadFailure: failure_report.read_failure,
    protocol.ReadUpkeep: maintenance.read_upkeep,
    protocol.ReadServes: maintenance.read_serves,
    protocol.TakeOut: maintenance.take_out,
    protocol.BringUp: maintenance.bring_up,
    protocol.AwaitUp: maintenance.await_up,
    protocol.ProveUpkeep: maintenance.prove,
    protocol.PutBack: maintenance.put_back,
    protocol.Verify: verify.verify,
    protocol.VerifyUrl: verify.verify_url,
    protocol.Prune: prune.prune,
    protocol.Uninstall: _uninstall,
}
# What a dry run gets in their place, so that it has no job to wait for and no step to do. The others mind check mode.
_NOT_OPENED = protocol.Opened(changed=False, lines=[], steps=[])
_DRY = {protocol.StartJobs: [], **dict.fromkeys((protocol.Promote, protocol.Approve, protocol.Restore), _NOT_OPENED)}
_ALSO_OF_A_BARE_HOST = (
    protocol.ReadReferences,
    protocol.ReadPins,
    protocol.ReadOverview,
    protocol.ReadRestartable,
    protocol.ReadPast,
    protocol.Glance,
    protocol.AskWhyKilled,
    protocol.ReadUpkeep,
    protocol.ReadServes,
    protocol.TakeOut,
    protocol.BringUp,
    protocol.AwaitUp,
    protocol.ProveUpkeep,
    protocol.PutBack,
)


def answer(operation: str, text: str, check_mode: bool) -> dict[str, Any]:
    """A module's result, for the arguments that Request.encode made."""
    os.umask(0o022)
    kind, fields = {each.__name__: each for each in OPERATIONS}[operation], json.loads(text)
    caller = Caller(fields.pop("run"), fields.pop("host"), check_mode, fields.pop("known_rollback"))
    request = kind(**fields)
    try:
        dry = check_mode and kind in _DRY
        reply = _DRY[kind] if dry else _carry_out(RealMachine(_config(request)), caller, request)
    except HearthError as error:
        return {"failed": True, "msg": str(error)}
    except OSError as error:
        return {"failed": True, "msg": f"{error}. Check the host's free disk space, and that the play has become."}
    except Exception as error:  # Ansible would give the controller no message for it
        place = traceback.extract_tb(error.__traceback__)[-1]
        bug = f"{type(error).__name__}: {error} ({os.path.basename(place.filename)}, line {place.lineno})"
        return {"failed": True, "msg": f"The collection's code failed on the host, which is a bug: {bug}"}
    return {"reply": json.dumps(reply)}


def _carry_out(machine: Machine, caller: Caller, request: protocol.Request[Any]) -> object:
    inventory = getattr(request, "inventory", None)
    if inventory and (pinned := pins.overlooked(machine, caller, inventory)):
        return {protocol.PINNED: pinned}
    return OPERATIONS[type(request)](machine, caller, request)


def _config(request: protocol.Request[Any]) -> HostConfig:
    if isinstance(request, (protocol.Uninstall, protocol.SetKeys)):
        return stored_config() or HostConfig.from_dict({"layout": request.layout})
    if isinstance(request, protocol.FromInventory):
        config, stored = HostConfig.from_dict(request.inventory["config"]), stored_config()
        if stored and stored.layout != config.layout and (problems := setup.problems(config)):
            raise HearthError(" ".join(problems))  # whatever was read in those folders would be untrue of this host
        return replace(config, format=stored.format) if stored else config
    if isinstance(request, protocol.VerifyUrl):  # on the controller
        return HostConfig()
    if isinstance(request, _ALSO_OF_A_BARE_HOST):
        return stored_config() or HostConfig()
    return load_config()
