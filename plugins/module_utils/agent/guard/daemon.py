"""The host's keeper: it restores the committed generation at boot and after an abandoned change, until that works."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import NamedTuple

from ...base.records import is_damaged
from ...model.machine import Machine
from ...serving.change import attempt, damage
from ...serving.change.lease import Busy, clear_change, host_lock, load_change
from ...serving.change.model import GUARD
from ...serving.change.retries import load_retry
from ...serving.opening.restore import open_restore
from . import boot, recovery, standby
from .card_watcher import keep_watching_cards
from .renewer import keep_renewing
from .trimmer import keep_trimming
from .watchdog import Watchdog

TICK = 0.5


class _Reason(NamedTuple):
    """Why the committed generation has to be restored."""

    text: str
    is_retry: bool = False  # of a restore that failed


def serve(machine: Machine) -> None:
    watchdog = threading.Thread(target=Watchdog(machine).watch, daemon=True)
    watchdog.start()
    for chore in (keep_trimming, keep_renewing, keep_watching_cards):
        threading.Thread(target=chore, args=(machine,), daemon=True).start()
    boot.wait_for_gpus(machine)
    while watchdog.is_alive():  # if it dies, so do we, and systemd starts both again
        tick(machine)
        machine.clock.sleep(TICK)


def tick(machine: Machine) -> None:
    """Look once, and restore the committed generation if there is a reason to."""
    if _reason(machine):
        with suppress(Busy), host_lock(machine, patience=0):
            reason = _reason(machine)
            if reason:
                _restore(machine, reason)
    standby.tick(machine)


def _reason(machine: Machine) -> _Reason | None:
    change = load_change(machine)
    if change:
        boot.note_over(machine)
        if change.run == GUARD:
            return _Reason("A recovery was interrupted.")
        if change.seconds_left(machine.clock) > 0:
            return None
        if change.pending:
            return _Reason(f"Change {change.run} was not approved in time, or its engine died while it waited.")
        return _Reason(f"The controller of {change.kind} {change.run} went away.")
    if not boot.is_over(machine):
        return _Reason("The host started.")
    if is_damaged(machine.disk, machine.layout.run / "change.json"):
        return _Reason("The record of a change in progress is damaged.")
    retry = load_retry(machine)
    if retry and machine.clock.monotonic() > retry.due:
        return _Reason("Part of the committed generation was down.", is_retry=True)
    return None


def _restore(machine: Machine, reason: _Reason) -> None:
    change = load_change(machine)
    if reason.is_retry:
        stay_stopped = recovery.stopped_by_hand(machine)
    else:  # the change may have stopped any engine itself, except those that it found stopped
        stay_stopped = recovery.stopped_by_hand(machine, among=change.stay_stopped if change else ())
    if stay_stopped is None:
        return
    machine.log(reason.text)
    damage.keep_copies(machine)
    for text in damage.report(machine):
        machine.log(f"WARNING: {text}. Run site.yml to mend it.")
    abandoned = change.attempt if change else attempt.load_unfinished(machine)
    if abandoned:
        attempt.close_abandoned(machine, abandoned, reason.text)
    change = open_restore(machine, GUARD, stay_stopped=stay_stopped)
    boot.note_over(machine)
    if len(change.steps) == 1 and not change.failed and not abandoned and not load_retry(machine):
        clear_change(machine)
        return
    recovery.carry_out(machine, change, reason.text)
