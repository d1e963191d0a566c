"""The files and units that go with a driver of ours."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.system import edits
from ...base.system.systemd import booted, systemctl

HEADER = "Written by hearth.sglang.nvidia_driver, format 1. Changes are overwritten."
BLACKLIST = Path("/etc/modprobe.d/hearth-blacklist-nouveau.conf")
MODULES = Path("/etc/modules-load.d/hearth-nvidia.conf")
PERSISTENCE_MODE = Path("/etc/systemd/system/nvidia-persistenced.service.d/hearth.conf")
UNATTENDED = Path("/etc/apt/apt.conf.d/51hearth-nvidia")

PERSISTENCED = "nvidia-persistenced.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"

# The last line is added once the initramfs is rebuilt, so that a run cut short in between is finished by the next.
BLACKLIST_UNFINISHED = f"# {HEADER}\nblacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n".encode()
BLACKLIST_FINISHED = BLACKLIST_UNFINISHED + b"# The initramfs has been rebuilt with this file.\n"

_FAMILIES = (
    ".*nvidia",
    "cuda-",
    "libcu(da|blas|fft|file|rand|solver|sparse)",
    "libnv(cuvid|jitlink|optix|sdm)",
    "nvlsm",
)
_UNIT_FOLDERS = ("/usr/lib/systemd/system", "/lib/systemd/system")


def modules(nvlink5: bool) -> list[str]:
    return ["nvidia", "nvidia_uvm", *(["ib_umad"] if nvlink5 else [])]


def files(manager: str, persistence: bool, nvlink5: bool) -> edits.Files:
    wanted: dict[Path, bytes | None] = {
        MODULES: "\n".join([f"# {HEADER}", *modules(nvlink5), ""]).encode(),
        PERSISTENCE_MODE: _persistence_drop_in() if persistence else None,
    }
    if manager == "apt":
        patterns = "".join(f'  "{pattern}";\n' for pattern in _FAMILIES)
        wanted[UNATTENDED] = f"// {HEADER}\nUnattended-Upgrade::Package-Blacklist {{\n{patterns}}};\n".encode()
    return wanted


def _persistence_drop_in() -> bytes | None:
    """The package's own command line without the flag that turns persistence mode off, if it has that flag."""
    unit = "\n".join(edits.text(Path(folder, PERSISTENCED)) for folder in _UNIT_FOLDERS)
    command = re.search(r"^ExecStart=.*--no-persistence-mode.*$", unit, re.MULTILINE)
    if not command:
        return None
    line = command[0].replace("--no-persistence-mode", "--persistence-mode")
    return f"# {HEADER}\n[Service]\nExecStart=\n{line}\n".encode()


def unit_states(units: Iterable[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Which of the units start at boot, and which run."""
    if not booted():
        return frozenset(), frozenset()
    shown = systemctl("show", "--property=Id,UnitFileState,ActiveState,WantedBy", *units)
    rows = [dict(re.findall(r"^(\w+)=(.*)$", block, re.MULTILINE)) for block in shown.split("\n\n")]
    return (
        frozenset(
            row["Id"] for row in rows if row["UnitFileState"] == "enabled" or "multi-user.target" in row["WantedBy"]
        ),
        frozenset(row["Id"] for row in rows if row["ActiveState"] == "active"),
    )


def running_engines() -> list[str]:
    if not booted():
        return []
    states = "--state=active,activating,reloading"
    listing = systemctl("list-units", "--plain", "--no-legend", "--full", states, "sglang-*.service")
    return [line.split()[0] for line in listing.splitlines()]


def enable(unit: str) -> None:
    systemctl("enable", unit)
    if unit not in unit_states([unit])[0]:  # Ubuntu's persistence unit has no [Install] section
        systemctl("add-wants", "multi-user.target", unit)


def start(unit: str, verb: str = "start") -> None:
    systemctl("reset-failed", unit, check=False)
    if run(["systemctl", verb, unit], 300, check=False).returncode:
        log = run(["journalctl", "--unit", unit, "--lines=8", "--output=cat"], check=False).stdout
        raise HearthError(f"{unit} did not start. See `journalctl -u {unit}`:\n{log}")


def has_nvlink5_bridge(devices: Path = Path("/sys/bus/pci/devices")) -> bool:
    """A B200 board's switches are not on the PCI bus. They are managed through a ConnectX bridge, marked in its VPD."""
    for device in devices.glob("*"):
        try:
            if edits.text(device / "vendor").strip() == "0x15b3" and b"SW_MNG" in (device / "vpd").read_bytes():
                return True
        except OSError:
            continue
    return False
