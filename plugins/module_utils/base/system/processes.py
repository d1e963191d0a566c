"""What /proc says about a process. Only files that cannot block on a process stuck in the driver are read."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..progress import human_bytes

ROOT = Path("/")


def read(path: Path) -> str:
    """The text of a kernel file, or nothing if it is absent or closed to us."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def fields(path: Path) -> dict[str, str]:
    """Read a file of `Name: value` lines, such as meminfo or a process's status."""
    pairs = (line.partition(":") for line in read(path).splitlines())
    return {name: value.strip() for name, _unused, value in pairs}


def sizes(path: Path) -> dict[str, int]:
    """Those of its fields that are sizes, in bytes."""
    return {
        name: int(value.split()[0]) * 1024 for name, value in fields(path).items() if re.fullmatch(r"\d+ kB", value)
    }


def name_of(pid: int, root: Path = ROOT) -> str | None:
    return read(root / f"proc/{pid}/comm") or None


def unit_of(pid: int, root: Path = ROOT) -> str | None:
    """The innermost systemd service or scope that holds the process."""
    for line in read(root / f"proc/{pid}/cgroup").splitlines():
        _unused, controllers, path = line.split(":", 2)
        units = [part for part in path.split("/") if part.endswith((".service", ".scope"))]
        if units and controllers in ("", "name=systemd"):
            return units[-1]
    return None


def lineage(pid: int, root: Path = ROOT) -> list[int]:
    """The process and its ancestors."""
    chain: list[int] = []
    while pid and pid not in chain:
        chain.append(pid)
        pid = int(fields(root / f"proc/{pid}/status").get("PPid", 0))
    return chain


def describe(holder: Mapping[str, Any]) -> str:
    """Name a process for a person: `python (pid 7, unit train.service, 1.1 GB)`."""
    details = [f"pid {holder['pid']}"]
    if holder.get("unit"):
        details.append(f"unit {holder['unit']}")
    if holder.get("memory"):
        details.append(human_bytes(holder["memory"]))
    return f"{holder.get('process') or 'a process'} ({', '.join(details)})"


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on; empty once the process is gone."""
    return read(ROOT / f"proc/{pid}/stat").rpartition(")")[2].split()


def alive(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if stat(pid)[:1] not in ([], ["Z"])]


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    parents = {int(path.name): stat(int(path.name))[1:2] for path in ROOT.glob("proc/[0-9]*")}
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == [str(parent)]]
    return found


def lock_holders(path: Path) -> list[int]:
    """Another process that holds the flock on a file, and its descendants."""
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()):
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                link = f"/proc/{pid}/fd/{number}"
                with suppress(OSError):  # a container may have a file of the same name
                    same = os.path.basename(os.readlink(link)) == path.name and path.samefile(link)
                    if same and "lock" in fields(Path(f"/proc/{pid}/fdinfo/{number}")):
                        return family(pid)
    return []


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def resident(pids: Iterable[int]) -> int:
    """The bytes of memory that they hold, beside the page cache."""
    statuses = (sizes(ROOT / f"proc/{pid}/status") for pid in pids)
    return sum(status.get("RssAnon", 0) + status.get("RssShmem", 0) for status in statuses)


def effort(pids: Iterable[int]) -> tuple[float, int]:
    """The CPU seconds that they have used, their finished children's too, and the bytes that they have read."""
    ticks = read_bytes = 0
    for pid in pids:
        ticks += sum(map(int, stat(pid)[11:15]))
        read_bytes += int(fields(ROOT / f"proc/{pid}/io").get("rchar", 0))
    return ticks / os.sysconf("SC_CLK_TCK"), read_bytes
