"""Memory, shared memory and disk."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...base.progress import human_bytes
from ...base.system import processes
from ...base.system.memory import host_memory
from ...model.findings import error, warning
from ...model.specs import Finding
from .request import Request

GB = 10**9
CACHE_RESERVE = 10 * 2**30  # SGLang refuses to start its hierarchical cache unless this much stays free


def memory(request: Request) -> Iterator[Finding]:
    shares, cached = {}, False
    for service in request.started:
        cache = service.get("cache")
        shares[service["name"]] = service.get("needs", {}).get("host_memory_gb", 0) * GB
        if cache is not None:
            cached = True
            shares[f"{service['name']}'s cache"] = cache.get("host_memory_gb", 0) * GB
    if cached:
        shares["SGLang's reserve beside a cache"] = CACHE_RESERVE
    needed = sum(shares.values())
    total, available = host_memory(request.root)
    if needed <= min(available, total):
        return
    # The outgoing releases are among our own processes, so the two figures overlap.
    available = min(total, available + max(request.freed_memory, _held_by_us(request)))
    if needed > available:
        parts = ", ".join(f"{name}: {human_bytes(size)}" for name, size in shares.items() if size)
        yield error(
            "memory",
            f"The services need {human_bytes(needed)} of memory ({parts}), and {human_bytes(available)} is available, "
            f"counting what running releases hold. {'Shrink the cache, stop' if cached else 'Stop'} other programs, "
            "or add memory.",
        )


def shared_memory(request: Request) -> Iterator[Finding]:
    needed = sum(service.get("needs", {}).get("shared_memory_gb", 0) for service in request.started) * GB
    if not needed:
        return
    folder = request.root / "dev/shm"
    total, free = _space(folder) if folder.is_dir() else (0, 0)
    if needed > free:
        ours_may_free_it = needed <= total and (request.own_units or request.own_pids)
        yield (warning if ours_may_free_it else error)(
            "shared-memory",
            f"The services need {human_bytes(needed)} in /dev/shm, which has {human_bytes(free)} free of "
            f"{human_bytes(total)}. Enlarge it (`mount -o remount,size=... /dev/shm`, or a container's --shm-size).",
        )


def disk(request: Request) -> Iterator[Finding]:
    """Folders on one file system share its free space."""
    by_device: dict[int, tuple[Path, dict[str, int]]] = {}
    for path, size in request.disk.items():
        if size <= 0:
            continue
        nearest = next(filter(os.path.exists, (Path(path), *Path(path).parents)), Path("/"))
        if not nearest.is_dir() and nearest != Path(path):
            yield error("disk-path", f"{path} cannot be made, because {nearest} is a file. Choose another folder.")
        else:
            by_device.setdefault(nearest.stat().st_dev, (nearest, {}))[1][str(path)] = size
    for nearest, sizes in by_device.values():
        needed, free = sum(sizes.values()), _space(nearest)[1]
        parts = ", ".join(f"{path}: {human_bytes(size)}" for path, size in sizes.items())
        move = "point hearth_opt_dir, hearth_state_dir or hearth_cache_dir at another disk"
        if any(re.search("containers|docker", path) for path in sizes):
            move += ", or move the container runtime's storage"
        if os.statvfs(nearest).f_flag & os.ST_RDONLY:
            yield error("disk-read-only", f"The disk that holds {nearest} is read-only. Remount it, or {move}.")
        elif needed > free:
            yield error(
                "disk",
                f"The disk that holds {nearest} has {human_bytes(free)} free, and {human_bytes(needed)} is needed "
                f"({parts}). Free {human_bytes(needed - free)} (the prune playbook removes what is unused), or {move}.",
            )


def _space(folder: Path) -> tuple[int, int]:
    """Total and free bytes."""
    stats = os.statvfs(folder)
    return stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize


def _held_by_us(request: Request) -> int:
    held = 0
    for folder in request.root.glob("proc/[0-9]*"):
        pid = int(folder.name)
        if request.owns(pid, processes.unit_of(pid, request.root)):
            status = processes.sizes(folder / "status")
            held += status.get("RssAnon", 0) + status.get("RssShmem", 0)
    return held
