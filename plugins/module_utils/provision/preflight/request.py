"""What pre-flight is asked to judge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base.layout import Layout
from ...base.system import processes
from ...model.gpus import GpuFacts
from ...model.specs import ServiceSpec


@dataclass(frozen=True)
class Request:
    facts: GpuFacts
    layout: Layout = field(default_factory=Layout)
    services: Sequence[ServiceSpec] = ()
    gpu_pins: Mapping[str, str] = field(default_factory=dict)
    idle_gpus: Sequence[int | str] = ()
    own_units: Sequence[str] = ()  # what these hold counts as free
    own_pids: Sequence[int] = ()  # likewise, with their descendants
    known_services: Sequence[str] = ()  # those that the host already has
    adopted_units: Sequence[str] = ()
    freed_memory: int = 0  # bytes that outgoing releases will free
    ports: Sequence[tuple[str, int]] = ()
    disk: Mapping[str, int] = field(default_factory=dict)  # a path, which need not exist yet -> bytes needed
    driver_managed: bool = False  # the nvidia_driver role is still to run
    installs_cuda: bool = False  # and so is the cuda role
    unbuilt: Sequence[str] = ()  # the services whose engine is still to be built
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # role -> its variables
    cuda_version: str = "13.0"
    root: Path = processes.ROOT  # where /etc, /proc, /run and /dev are

    @property
    def started(self) -> list[ServiceSpec]:
        return [service for service in self.services if service.get("state", "started") == "started"]

    def owns(self, pid: int, unit: str | None) -> bool:
        if unit and (unit in self.own_units or unit.removesuffix(".service") in self.own_units):
            return True
        return bool(self.own_pids) and not set(self.own_pids).isdisjoint(processes.lineage(pid, self.root))


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in str(version).split(".") if part.isdigit())
