"""Moving out: what would go, and with confirmation its going. A run that is interrupted can be repeated."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from ...base.errors import HearthError
from ...base.layout import GUARD_UNIT, SHUTDOWN_UNIT
from ...model.machine import Machine
from ...model.protocol import Caller, Uninstall, Uninstalled
from ...provision.driver import removal as driver
from ...serving.change.attempt import close_abandoned
from ...serving.change.lease import take_over
from ...serving.opening.leave import Leaving
from ..machine import removal, roots

_SHOWN = 10


def uninstall(machine: Machine, caller: Caller, request: Uninstall) -> Uninstalled:
    leaving, with_driver = Leaving(machine, caller), request.driver and driver.is_ours()
    files = list(removal.removals(machine, request.weights, request.evidence))
    plan = [f"Let {name}'s requests finish, and stop it" for name in leaving.ours]
    plan += [
        f"Give back {each.unit or each.container}, running and with its boot setting" for each in leaving.displaced
    ]
    plan += [f"Remove {each.label}" for each in files]
    if with_driver:
        _require_no_need_of_the_driver(leaving)
        plan.append(f"Remove the NVIDIA driver: {', '.join(driver.removable()) or 'its settings'}")
    notes = _kept(machine, request, with_driver)
    if not plan:
        return Uninstalled(changed=False, lines=["Nothing to remove.", *notes], failures=[])
    notes.append(
        f"Files that you added stay. Any edit to a build or a unit is first copied to {machine.layout.edited}."
    )
    lines = ["Plan:", *(f"  {number}. {text}" for number, text in enumerate(plan, 1)), *notes]
    if caller.check_mode or not request.confirm:
        lines.append(
            "Nothing was changed." + ("" if request.confirm else " To do this, add -e uninstall_confirm=true.")
        )
        return Uninstalled(changed=request.confirm, lines=lines, failures=[])

    failures = _move_out(machine, caller, request)
    if with_driver:  # outside the lock, whose holder may be killed
        driver.remove()
        lines.append("The driver's module stays loaded until the next boot.")
    for path in removal.tidy(machine.layout):
        lines.append(f"Left: {_with_content(path)}")
    return Uninstalled(changed=True, lines=[*lines, "Done."], failures=failures)


def _with_content(path: Path) -> str:
    names = sorted(each.name for each in path.glob("*"))
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return f"{path}, which holds {', '.join(names[:_SHOWN])}{more}" if names else str(path)


def _move_out(machine: Machine, caller: Caller, request: Uninstall) -> list[str]:
    """Stop and remove what is ours, and return why any adopted server did not come back.

    That stops nothing, since no later run could do more for it.
    """
    if machine.jobs_running():
        raise HearthError("A build or download is running on this host, so nothing was changed. Wait for it to end.")
    with take_over(machine, caller.run) as replaced:
        removal.switch_off(GUARD_UNIT)
        removal.switch_off(SHUTDOWN_UNIT)
        with suppress(HearthError, OSError):  # the mark outlasts the settings, if something has to stay
            roots.claim(machine.layout)
        if replaced:
            close_abandoned(machine, replaced.attempt, f"The host was uninstalled ({caller.run}).")
        leaving = Leaving(machine, caller)
        leaving.stop_ours()
        if still := Leaving(machine, caller).ours:
            raise HearthError(
                f"{', '.join(still)} did not stop, so nothing was removed. Reboot, and run this again; or run site.yml."
            )
        for unit in removal.front_units(machine.layout):
            removal.switch_off(unit.name)
        failures = leaving.give_back()
        machine.servers.name_units(machine.layout, {})
        for each in list(removal.removals(machine, request.weights, request.evidence)):
            each.do()
    return failures


def _require_no_need_of_the_driver(leaving: Leaving) -> None:
    if users := sorted({each.service for each in (*leaving.running, *leaving.displaced) if each.gpus}):
        raise HearthError(
            f"The adopted {', '.join(users)} would be left without a driver, so nothing was changed. "
            "Leave out uninstall_driver."
        )


def _kept(machine: Machine, request: Uninstall, with_driver: bool) -> list[str]:
    layout, notes = machine.layout, []
    if layout.edited.is_dir():
        notes.append(f"The edits that are kept in {layout.edited} stay.")
    if not request.weights and machine.checkpoints.stored(layout.checkpoints):
        notes.append(f"The weights in {layout.checkpoints} stay, unless you add -e uninstall_weights=true.")
    if not request.evidence and layout.evidence.exists():
        notes.append(f"The evidence in {layout.evidence} stays, unless you add -e uninstall_evidence=true.")
    if driver.is_ours() and not with_driver:
        notes.append("The NVIDIA driver stays, pinned, unless you add -e uninstall_driver=true.")
    elif request.driver and not with_driver:
        notes.append("No NVIDIA driver is removed, because hearth.sglang installed none here.")
    return notes
