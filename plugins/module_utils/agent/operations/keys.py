"""Changing the router's keys in a run that has stopped for another reason. It waits for no change and reads no card."""

from __future__ import annotations

from ...base.layout import Layout
from ...model.machine import Machine
from ...model.protocol import Caller, Done, SetKeys
from ...provision.router import api as router


def set_keys(machine: Machine, caller: Caller, request: SetKeys) -> Done:
    changed, lines = router.set_keys(Layout.from_dict(request.layout), request.settings, caller.check_mode)
    return Done(changed=changed, lines=lines)
