"""Asking nvidia-smi. Every call has a time limit and raises CommandTimeout when a GPU hangs it."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from ...base.commands import run
from ...base.errors import HearthError
from ...base.system import processes
from ...model.gpus import Card, Holder

CARD_FIELDS = (
    "index,uuid,name,pci.bus_id,memory.total,memory.used,compute_cap,driver_version,mig.mode.current,utilization.gpu"
)
HOLDER_FIELDS = "gpu_uuid,pid,used_memory,process_name"
CSV = "--format=csv,noheader,nounits"
MIB = 2**20
_HARMLESS = (0, 3, 14)  # exit statuses: done; not available on this device; a damaged infoROM
_NO_NUMBER = ("[N/A]", "N/A", "[Not Supported]", "Not Supported")


class Listing(NamedTuple):
    """One lost GPU makes nvidia-smi complain while it still lists the others, so both are kept."""

    gpus: list[Card]
    driver: str | None
    complaint: str | None


def present() -> bool:
    return shutil.which("nvidia-smi") is not None


def listing(timeout: float, root: Path = processes.ROOT, holders: bool = True) -> Listing:
    """The cards that the driver sees. `holders` asks a second time, for the processes that hold their memory."""
    result = run(["nvidia-smi", f"--query-gpu={CARD_FIELDS}", CSV], timeout, check=False)
    found = parse_cards(result.stdout)
    if result.returncode not in _HARMLESS or not found.gpus:
        said = found.complaint or " ".join(result.stderr.split())[:400] or f"no output, status {result.returncode}"
        found = found._replace(complaint=said)
    if found.gpus and holders:
        result = run(["nvidia-smi", f"--query-compute-apps={HOLDER_FIELDS}", CSV], timeout, check=False)
        if result.returncode not in _HARMLESS and not found.complaint:
            found = found._replace(complaint=f"cannot list processes: {(result.stdout + result.stderr).strip()[:400]}")
        by_card = parse_holders(result.stdout, root)
        for gpu in found.gpus:
            gpu["holders"] = by_card.get(gpu["uuid"], [])
    return found


def parse_cards(text: str) -> Listing:
    gpus: list[Card] = []
    driver, complaints = None, []
    for line in filter(str.strip, text.splitlines()):
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) < 10 or not cells[0].isdigit() or not cells[1].startswith("GPU-"):
            if not line.startswith("WARNING"):  # a damaged infoROM, say, which does not stop CUDA
                complaints.append(line.strip())
            continue
        address, total, used, capability, driver, mig, busy = cells[-7:]
        # A sensor that cannot be read is no fault. A card that cannot give its name or its size has one.
        faults = [cell for cell in cells if re.search(r"requires reset|is lost", cell)]
        faults += [cell for cell in cells[:-5] if re.search(r"Unknown Error|ERR!", cell)]
        if faults:
            complaints.append(f"GPU {cells[0]}: {faults[0]}")
        gpus.append(
            {
                "index": int(cells[0]),
                "uuid": cells[1],
                "name": ", ".join(cells[2:-7]),
                "address": address.lower()[-12:],  # as in sysfs, whose domain has four digits
                "memory_total": _bytes(total),
                "memory_used": _bytes(used),
                "compute_capability": capability if re.fullmatch(r"\d+\.\d+", capability) else None,
                "utilization": int(busy) if busy.isdigit() else None,
                "mig": mig == "Enabled",
                "fault": faults[0].strip("[]") if faults else None,
                "bandwidth": None,
                "link": None,
                "allocation": None,
                "holders": [],
            }
        )
        if total in _NO_NUMBER and mig != "Enabled":
            gpus[-1]["unified"] = True
    return Listing(gpus, driver, " ".join(complaints)[:400] or None)


def parse_holders(text: str, root: Path = processes.ROOT) -> dict[str, list[Holder]]:
    holders: dict[str, list[Holder]] = {}
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split(",", 3)]
        if len(cells) < 4 or not cells[1].isdigit():
            continue
        pid = int(cells[1])
        # A process may put its whole command line, keys and all, in its name.
        reported = None if cells[3].startswith("[") else cells[3].split(" ")[0].rpartition("/")[2]
        holders.setdefault(cells[0], []).append(
            {
                "pid": pid,
                "process": reported or processes.name_of(pid, root),
                "unit": processes.unit_of(pid, root),
                "memory": _bytes(cells[2]),
            }
        )
    return holders


def persistent(timeout: float) -> set[str]:
    """The UUIDs of the cards that are known to be in persistence mode."""
    try:
        text = run(["nvidia-smi", "--query-gpu=uuid,persistence_mode", CSV], timeout).stdout
    except HearthError:
        return set()
    return set(re.findall(r"^(GPU-\S+), Enabled$", text, re.MULTILINE))


def links(timeout: float) -> dict[int, str]:
    """How each card, by index, reaches the others: `nvlink` or `pcie`. Empty if nvidia-smi cannot say."""
    try:
        return parse_links(run(["nvidia-smi", "topo", "-m"], timeout).stdout)
    except HearthError:
        return {}


def parse_links(text: str) -> dict[int, str]:
    rows = re.findall(r"^GPU(\d+)\s(.*)$", text, re.MULTILINE)
    return {int(index): "nvlink" if re.search(r"\bNV\d", cells) else "pcie" for index, cells in rows}


def _bytes(mebibytes: str) -> int:
    """Cards that share the host's memory, and cards in trouble, give no number."""
    return int(mebibytes) * MIB if mebibytes.isdigit() else 0
