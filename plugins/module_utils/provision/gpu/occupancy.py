"""Whether one reading of a card shows it free. A desktop does not count as a user of the card."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ...base.progress import human_bytes
from ...base.system.processes import describe
from ...model.gpus import Card, Holder
from .smi import MIB

HELD, STUCK = "gpu-held", "gpu-stuck"  # guesses, which preflight_ignore overrides under these codes
CONTEXT_MEMORY = 512 * MIB  # less than one CUDA context takes
DESKTOP_MEMORY = 4096 * MIB  # large screens and a browser; no more than a quarter of the card
SPINNING = 99  # per cent
# Programs that draw or stream a desktop, and that the driver may list as compute processes.
_DESKTOP = re.compile(
    r"X(org|wayland)?|(gnome|xdg|plasma|cosmic|kwin|mutter|xfwm|cinnamon|steam)[\w.-]*|nautilus|ptyxis|kgx|loupe|sway"
    r"|Hyprland|snapd-desktop-integration|firefox(-bin|-esr)?|chrome|chromium(-browser)?|brave|msedge|code|slack"
    r"|sunshine|rustdesk|nxnode\.bin|dcvagent"
)


class Obstacle(NamedTuple):
    code: str
    message: str


def label(gpu: Card) -> str:
    return f"GPU {gpu['index']} ({gpu['uuid']})"


def override(code: str) -> str:
    return f"To go on anyway, add {code} to preflight_ignore."


def desktop_allowance(gpu: Card) -> int:
    return max(CONTEXT_MEMORY, min(DESKTOP_MEMORY, int(gpu.get("memory_total") or 4 * DESKTOP_MEMORY) // 4))


def users(gpu: Card) -> list[Holder]:
    """The compute processes, less those of a desktop while they stay within its allowance."""
    desktop = [holder for holder in gpu["holders"] if _DESKTOP.fullmatch(holder["process"] or "")]
    modest = sum(holder["memory"] for holder in desktop) <= desktop_allowance(gpu)
    return [holder for holder in gpu["holders"] if not (modest and holder in desktop)]


def spins(gpu: Card) -> bool:
    """Fully busy, with neither a process nor a desktop to show for it. One such reading proves nothing."""
    return (gpu.get("utilization") or 0) >= SPINNING and not gpu["holders"] and gpu["memory_used"] <= CONTEXT_MEMORY


def obstacle(gpu: Card, ignore: Collection[str] = ()) -> Obstacle | None:
    """None for a free card."""
    if gpu.get("fault"):
        return Obstacle("gpu-fault", f"{label(gpu)} is stuck ({gpu['fault']}) and needs a reboot.")
    if holders := users(gpu):
        held = f"{label(gpu)} is held by {', '.join(map(describe, holders))}. Stop that, or use another card."
        return None if HELD in ignore else Obstacle(HELD, held)
    if gpu["memory_used"] <= desktop_allowance(gpu) or STUCK in ignore:
        return None
    load = gpu.get("utilization") or 0
    busy = f"stuck, {load} % busy," if load >= SPINNING else "stuck"
    return Obstacle(
        STUCK,
        f"{label(gpu)} has {human_bytes(gpu['memory_used'])} in use and no compute process. Unless a display or "
        f"another container holds it (`fuser -v /dev/nvidia*`), the GPU is {busy} and needs a reboot.",
    )
