"""What the rest of the collection asks about the driver. Read-only; only `check` may ask the host's repositories.

`settings` are the role's variables without their prefix, and `facts` is `hearth_gpu`.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...base.errors import HearthError
from ...model.findings import error, info, warning
from ...model.gpus import GpuFacts
from ...model.specs import Finding
from .decision import decide
from .observe import observe
from .settings import Settings


def needs_work(settings: Mapping[str, Any], facts: GpuFacts) -> bool:
    """Whether the role would change something, report a pending reboot, or refuse."""
    try:
        checked = Settings.from_dict(settings)
    except HearthError:
        return True
    return decide(checked, observe(checked, facts)).state not in ("ready", "no_gpu", "unmanaged")


def is_to_be_replaced(settings: Mapping[str, Any], facts: GpuFacts) -> bool:
    """Whether the settings ask for another driver than the host has, allowed or not."""
    checked = Settings.from_dict({**settings, "allow_live_change": True})
    return decide(checked, observe(checked, facts)).replaces


def interrupts(settings: Mapping[str, Any], facts: GpuFacts) -> bool:
    """Whether the role would replace the driver or reboot the host."""
    with suppress(HearthError):  # `check` says what is wrong
        return is_to_be_replaced(settings, facts) or (settings["reboot"] and facts["state"] == "reboot_pending")
    return False


def check(settings: Mapping[str, Any], facts: GpuFacts) -> list[Finding]:
    """Every reason for which the role would refuse; failing that, what it would do."""
    from .install import lacking

    try:
        checked = Settings.from_dict(settings)
    except HearthError as problem:
        return [error("driver-settings", str(problem))]
    host = observe(checked, facts)
    decision = decide(checked, host)
    if decision.state == "reboot_pending":
        return [warning("driver-reboot-pending", decision.message)]
    if not decision.target:
        return list(decision.errors)
    missed = lacking(checked, host) if decision.packages else []
    return missed or [info("driver-plan", decision.message)]
