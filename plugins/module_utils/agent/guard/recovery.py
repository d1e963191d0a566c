"""The restores that the guard begins by itself on a running host. They start no engine that a person stopped."""

from __future__ import annotations

from collections.abc import Collection

from ...base.errors import HearthError
from ...model.machine import Machine
from ...serving.actions.execute import run_to_end
from ...serving.change.model import Change
from ...serving.change.retries import load_retry
from ...serving.change.weights import NotProven
from ...serving.generation.state import load_state, started
from ...serving.release.store import load_releases
from . import boot, missing_cards
from .notify import notify


def stopped_by_hand(machine: Machine, among: Collection[str] | None = None) -> list[str] | None:
    """The committed releases that ended for no reason of ours or systemd's. None while one is still ending."""
    if not boot.is_over(machine):  # nothing has been started yet, so nothing has been stopped
        return []
    releases, retry = load_releases(machine), load_retry(machine)
    names = {member["release"] for member in started(load_state(machine).current).values()} & releases.keys()
    names -= set(retry.owed if retry else ())
    servers = machine.servers.inspect_all(releases[name] for name in sorted(names) if among is None or name in among)
    if any(server.state == "stopping" for server in servers.values()):
        return None
    return [name for name, server in servers.items() if server.state in ("stopped", "failed") and not server.gave_up]


def carry_out(machine: Machine, change: Change, reason: str, routine: bool = False) -> None:
    """Do a restore, and tell the operator how it ended.

    The success of a `routine` one is no news, unless it ends a series of retries. The caller holds the lock."""
    retry = load_retry(machine)
    missing_cards.skip_starts(machine, change, probe=retry is not None)
    try:
        run_to_end(machine, change)
    except NotProven as error:
        notify(machine, "restored", f"{reason} {error}")
        return
    except HearthError as error:
        if retry and retry.is_at_longest_pause and set(change.failed) <= set(retry.failed):
            machine.log(str(error))
        else:
            notify(machine, "restore_failed", f"{reason} {error}")
        return
    serving = f"{reason} Generation {change.target['number']} is serving"
    if change.stay_stopped:
        serving += f", but for {', '.join(change.stay_stopped)}, which a person stopped"
    serving += "."
    given_up = retry and retry.failed and set(retry.failed) <= set(change.stay_stopped)
    if given_up or (routine and not retry):
        machine.log(serving)
    else:
        notify(machine, "restored", serving)
