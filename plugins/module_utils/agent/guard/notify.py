"""Telling the operator that the host acted by itself."""

from __future__ import annotations

from typing import Literal

from ...base.errors import HearthError
from ...model.machine import Machine
from ...serving.generation.state import load_state

Event = Literal["restored", "restore_failed", "restarted", "gave_up"]


def notify(machine: Machine, event: Event, message: str) -> None:
    """Log an event, and call the operator's command with it. That command's failure stops nothing."""
    machine.log(f"{event}: {message}")
    if machine.config.notify_command:
        generation = str(load_state(machine).committed)
        env = {"HEARTH_EVENT": event, "HEARTH_MESSAGE": message[:8000], "HEARTH_GENERATION": generation}
        try:
            if status := machine.call(machine.config.notify_command, env):
                machine.log(f"sglang_service_notify_command ended with status {status}.")
        except HearthError as error:
            machine.log(f"sglang_service_notify_command: {error}")
