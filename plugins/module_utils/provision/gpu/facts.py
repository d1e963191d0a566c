"""Everything about a host's GPUs in one dictionary, whether or not a driver works."""

from __future__ import annotations

from pathlib import Path

from ...base.commands import CommandTimeout
from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.system.memory import host_memory
from ...base.system.processes import ROOT
from ...model.gpus import Card, GpuFacts
from . import diagnosis, pci, smi, system
from .diagnosis import Verdict
from .occupancy import CONTEXT_MEMORY
from .probe import cuda


def gather(
    probe: bool = True, timeout: float = 20, layout: Layout | None = None, root: Path = ROOT, holders: bool = True
) -> GpuFacts:
    """Read the host. Never raises for a broken driver or GPU: `state`, `reason` and `problem` say what is wrong.

    Without `probe`, CUDA itself is not tried, and each card's `bandwidth`, `link` and `allocation` are None.
    With neither it nor `holders`, no card lists its processes.
    `timeout` limits each question to the driver, and the first one that runs out ends the questions.
    """
    listing, verdict = smi.Listing([], None, None), None
    if smi.present():
        try:
            listing = smi.listing(timeout, root, holders or probe)
        except CommandTimeout:
            verdict = diagnosis.hung("nvidia-smi", timeout)
        except HearthError as error:
            listing = smi.Listing([], None, str(error))
    for gpu in listing.gpus:
        if gpu.get("unified"):
            gpu["memory_total"] = host_memory(root).total
    devices, switches = pci.scan(root)
    driver = system.driver(root)  # after nvidia-smi, which loads the module if it can
    driver["loaded"] = driver["loaded"] or listing.driver
    facts: GpuFacts = {
        "state": diagnosis.WORKING.state,
        "reason": None,
        "problem": None,
        "pci": devices,
        "nvswitches": switches,
        "gpus": listing.gpus,
        "driver": driver,
        "secure_boot": system.secure_boot(root),
        "container": system.container(root),
        "toolkits": system.toolkits(root, (layout or Layout()).opt),
        "probed": False,
    }
    verdict = verdict or diagnosis.of_versions(facts, listing.complaint)
    if not verdict and not listing.gpus:
        verdict = diagnosis.of_no_cards(facts, listing.complaint, system.nouveau_blacklisted(root))
    if not verdict and listing.complaint:
        verdict = diagnosis.of_complaint(listing.complaint)
    if not verdict and probe:
        facts["probed"] = True
        verdict = _try_cuda(listing.gpus, timeout)
    if verdict:
        facts["state"], facts["reason"], facts["problem"] = verdict
    return facts


def in_use(gpu: Card) -> bool:
    """A CUDA context costs about half a gigabyte, which a server on the card may need at any moment."""
    return bool(gpu["holders"]) or gpu["memory_used"] > CONTEXT_MEMORY


def _try_cuda(gpus: list[Card], timeout: float) -> Verdict | None:
    """Fill in what only CUDA knows about each card, and allocate on those that nobody uses."""
    free = [gpu["uuid"] for gpu in gpus if not gpu["mig"] and not in_use(gpu)]
    try:
        report = cuda(free, timeout)
    except CommandTimeout:
        return diagnosis.hung("CUDA", timeout)
    if any(gpu["mig"] for gpu in gpus) and not free:
        report["error"] = None  # with no MIG instance made, cuInit finds no device
    if report["error"]:
        return diagnosis.of_cuda_error(report["error"])
    links = smi.links(timeout) if len(gpus) > 1 else {gpus[0]["index"]: "pcie"}
    verdict = None
    for gpu in gpus:
        unseen = {"call": "cuDeviceGet", "status": None, "text": "no such device"}
        seen = report["gpus"].get(gpu["uuid"], {"bandwidth": None, "error": unseen})
        gpu.update({"bandwidth": seen["bandwidth"], "link": links.get(gpu["index"]), "allocation": "skipped"})
        if gpu["uuid"] in free:
            gpu["allocation"] = "failed" if seen["error"] else "passed"
            if seen["error"]:
                verdict = verdict or diagnosis.of_cuda_error(seen["error"], f" on GPU {gpu['index']}")
    return verdict
