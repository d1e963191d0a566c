"""What the decision needs to know about a host: read-only and offline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...base.system import edits
from ...base.system.packages.manager import Installed
from ...model.gpus import GpuFacts
from ..gpu.pci import usable
from . import family, hostconfig, kernels, pins
from .distributions import Distribution
from .repository import manager_for, this_system
from .settings import Settings


@dataclass(frozen=True)
class Gpus:
    """The part of `hearth_gpu` that matters here."""

    state: str
    problem: str = ""
    architectures: frozenset[str] = frozenset()  # of the cards that we could use
    unusable: bool = False  # every card is too old, or set aside for a virtual machine
    bound_to: frozenset[str] = frozenset()  # kernel drivers that hold a GPU
    nvswitches: int = 0
    loaded: str | None = None
    installed: str | None = None
    flavour: str | None = None
    secure_boot: bool = False
    container: bool = False
    holders: tuple[str, ...] = ()

    @classmethod
    def from_facts(cls, facts: GpuFacts) -> Gpus:
        pci, driver = facts.get("pci") or [], facts.get("driver") or {}
        holders = [holder for gpu in facts.get("gpus") or [] for holder in gpu.get("holders") or []]
        return cls(
            # A left-over nvidia-smi that complains is no reason to install a driver.
            state=facts["state"] if pci or facts.get("gpus") or driver.get("loaded") else "no_gpu",
            problem=facts.get("problem") or "",
            architectures=frozenset(card["architecture"] for card in usable(pci) if card["architecture"]),
            unusable=bool(pci) and not usable(pci),
            bound_to=frozenset(card["driver"] for card in usable(pci) if card["driver"]),
            nvswitches=facts.get("nvswitches") or 0,
            loaded=driver.get("loaded"),
            installed=driver.get("installed"),
            flavour=driver.get("flavour"),
            secure_boot=bool(facts.get("secure_boot")),
            container=bool(facts.get("container")),
            holders=tuple(each.get("unit") or f"{each.get('process')} (pid {each.get('pid')})" for each in holders),
        )


@dataclass(frozen=True)
class Host:
    gpus: Gpus
    system: str = ""
    distribution: Distribution | None = None
    installed: Installed = field(default_factory=Installed)
    pinned: str | None = None  # set when the driver is ours
    runfile: bool = False  # NVIDIA's .run installer has been here
    modules: Mapping[str, str | None] = field(default_factory=dict)  # running and next kernel -> module version
    certificate: str = ""
    enrolled: bool = False
    nvlink5: bool = False
    engines: tuple[str, ...] = ()
    configured: bool = False  # our files are as they should be
    enabled: frozenset[str] = frozenset()
    active: frozenset[str] = frozenset()

    @property
    def members(self) -> dict[str, str]:
        return family.members(self.installed.versions)

    @property
    def users(self) -> list[str]:
        """Whatever a driver change or a reboot would hurt."""
        return sorted({*self.engines, *self.gpus.holders} - {hostconfig.PERSISTENCED, hostconfig.FABRIC_MANAGER})


def observe(settings: Settings, facts: GpuFacts) -> Host:
    gpus = Gpus.from_facts(facts)
    if not settings.manage or gpus.container or gpus.state == "no_gpu":
        return Host(gpus)
    system, distribution = this_system()
    engines = tuple(hostconfig.running_engines())
    if distribution is None:
        return Host(gpus, system, engines=engines)
    manager = manager_for(settings)
    pinned = pins.pinned(manager.kind)
    certificate = kernels.signing_certificate(distribution.packaging.signing_certificate)
    nvlink5 = (
        settings.fabric_manager != "never" and "blackwell" in gpus.architectures and hostconfig.has_nvlink5_bridge()
    )
    files = hostconfig.files(distribution.packaging.manager, settings.persistence, nvlink5)
    enabled, active = hostconfig.unit_states([hostconfig.PERSISTENCED, hostconfig.FABRIC_MANAGER])
    return Host(
        gpus,
        system,
        distribution,
        installed=manager.installed(),
        pinned=pinned,
        runfile=Path("/usr/bin/nvidia-uninstall").exists(),
        modules={kernel: kernels.module_version(kernel) for kernel in kernels.in_use()} if pinned else {},
        certificate=certificate,
        enrolled=gpus.secure_boot and kernels.is_enrolled(certificate),
        nvlink5=nvlink5,
        engines=engines,
        configured=not edits.differing({**files, hostconfig.BLACKLIST: hostconfig.BLACKLIST_FINISHED}),
        enabled=enabled,
        active=active,
    )
