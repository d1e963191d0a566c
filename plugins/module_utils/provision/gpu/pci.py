"""NVIDIA devices on the PCI bus, which need no driver to be seen."""

from __future__ import annotations

from pathlib import Path

from ...base.system.processes import ROOT, read
from ...model.gpus import PciDevice

NVIDIA = "0x10de"
DISPLAY_CLASS = "0x03"
NVSWITCH_CLASS = "0x0680"

# The first device id of each run of chips of one architecture. Volta and Ampere interrupt their neighbours.
ARCHITECTURES = (
    (0x0000, "legacy"),
    (0x1340, "maxwell"),
    (0x15F0, "pascal"),
    (0x1600, "maxwell"),
    (0x1B00, "pascal"),
    (0x1D80, "volta"),
    (0x1E00, "turing"),
    (0x2080, "ampere"),
    (0x2180, "turing"),
    (0x2200, "ampere"),
    (0x2300, "hopper"),
    (0x2400, "ampere"),
    (0x2680, "ada"),
    (0x2900, "blackwell"),
    (0x3400, None),
)
BEFORE_TURING = frozenset({"legacy", "maxwell", "pascal", "volta"})


def architecture(device_id: int) -> str | None:
    """None for a chip newer than this table."""
    return next(name for first, name in reversed(ARCHITECTURES) if device_id >= first)


def scan(root: Path = ROOT) -> tuple[list[PciDevice], int]:
    """The GPUs on the bus, and the number of NVSwitches."""
    gpus: list[PciDevice] = []
    switches = 0
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        if read(device / "vendor") != NVIDIA:
            continue
        kind, device_id, driver = read(device / "class"), read(device / "device"), device / "driver"
        if kind.startswith(NVSWITCH_CLASS):
            switches += 1
        elif kind.startswith(DISPLAY_CLASS) and device_id:
            gpus.append(
                {
                    "address": device.name,
                    "device_id": device_id,
                    "driver": driver.readlink().name if driver.is_symlink() else None,
                    "architecture": architecture(int(device_id, 16)),
                }
            )
    return gpus, switches


def usable(devices: list[PciDevice]) -> list[PciDevice]:
    """Those that CUDA 13 supports and that are not set aside for a virtual machine."""
    return [
        device
        for device in devices
        if device["architecture"] not in BEFORE_TURING and device["driver"] not in ("vfio-pci", "pci-stub")
    ]
