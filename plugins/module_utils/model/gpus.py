"""What is known of a host's GPUs. The module gpu_facts returns the same, so these keys are public."""

from __future__ import annotations

from typing import TypedDict


class Holder(TypedDict):
    """A process that has memory on a card."""

    pid: int
    process: str | None
    unit: str | None
    memory: int


class _Unified(TypedDict, total=False):
    unified: bool  # it has no memory but the host's


class Card(_Unified):
    """A GPU that the driver sees. Sizes are bytes."""

    index: int
    uuid: str
    name: str
    address: str  # on the PCI bus
    memory_total: int
    memory_used: int
    compute_capability: str | None
    utilization: int | None  # per cent
    mig: bool
    fault: str | None
    holders: list[Holder]
    # These three are None unless CUDA was probed.
    bandwidth: int | None
    link: str | None  # nvlink or pcie
    allocation: str | None  # passed, failed or skipped


class PciDevice(TypedDict):
    """A GPU on the bus, which needs no driver to be seen."""

    address: str
    device_id: str
    driver: str | None
    architecture: str | None


class Driver(TypedDict):
    """The driver's version in each place, and its flavour."""

    loaded: str | None
    installed: str | None
    flavour: str | None  # open or proprietary
    module: str | None
    library: str | None


class Toolkit(TypedDict):
    version: str
    home: str


class GpuFacts(TypedDict):
    state: str  # working, or the way in which the host is broken
    reason: str | None  # a stable code
    problem: str | None  # the cause and the fix
    pci: list[PciDevice]
    nvswitches: int
    gpus: list[Card]
    driver: Driver
    secure_boot: bool
    container: bool
    toolkits: list[Toolkit]
    probed: bool
