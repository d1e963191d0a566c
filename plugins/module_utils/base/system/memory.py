"""The host's memory."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .processes import ROOT, read, sizes


class Memory(NamedTuple):
    total: int  # bytes
    available: int


def host_memory(root: Path = ROOT) -> Memory:
    """In a container, within its limit: meminfo is its host's."""
    found, group = sizes(root / "proc/meminfo"), root / "sys/fs/cgroup"
    total, available, limit = found.get("MemTotal", 0), found.get("MemAvailable", 0), read(group / "memory.max")
    if not limit.isdigit():
        return Memory(total, available)
    counts = dict(line.split() for line in read(group / "memory.stat").splitlines())
    reclaimable = sum(int(counts.get(name, 0)) for name in ("active_file", "inactive_file", "slab_reclaimable"))
    used = int(read(group / "memory.current") or 0) - reclaimable
    return Memory(min(total, int(limit)), max(0, min(available, int(limit) - used)))
