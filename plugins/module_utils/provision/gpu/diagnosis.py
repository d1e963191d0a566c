"""Which way a GPU host is broken, and how to mend it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...model.gpus import GpuFacts
from . import pci

SYSTEM_NOT_READY = 802
DRIVER_MISMATCH = 803
KERNEL_LOG = "`journalctl -k | grep -E 'NVRM|Xid'` shows the driver's reason."


class Verdict(NamedTuple):
    state: str
    reason: str | None = None
    problem: str | None = None


WORKING = Verdict("working")


def hung(what: str, timeout: float) -> Verdict:
    return Verdict(
        "hung", "hung", f"{what} gave no answer in {timeout:g} s: a GPU is hung. Reboot the host. {KERNEL_LOG}"
    )


def of_versions(facts: GpuFacts, complaint: str | None = None) -> Verdict | None:
    """A driver that was replaced on disk under the loaded one."""
    loaded, installed = facts["driver"]["loaded"], facts["driver"]["installed"]
    differ = loaded and installed and loaded != installed
    if not (differ and not facts["container"]) and "version mismatch" not in (complaint or ""):
        return None
    module, library = facts["driver"]["module"], facts["driver"]["library"]
    if module and library and module != library:
        return Verdict(
            "broken",
            "mixed_versions",
            f"The NVIDIA module on disk is {module} but its libraries are {library}, so a reboot would leave no "
            "working driver. Install one version of all the driver's packages.",
        )
    versions = f"Driver {loaded} is loaded but {installed} is installed" if differ else f"nvidia-smi: {complaint}"
    fix = "Give the container its host's driver libraries, and restart it." if facts["container"] else "Reboot."
    return Verdict("reboot_pending", "version_mismatch", f"{versions}. The driver changed while loaded. {fix}")


def of_no_cards(facts: GpuFacts, complaint: str | None, nouveau_blacklisted: bool) -> Verdict:
    """Why the driver lists no GPU. `complaint` is what nvidia-smi said, or None if it is not installed."""
    driver, devices = facts["driver"], facts["pci"]
    said = f" nvidia-smi: {complaint}" if complaint else ""
    bus_may_be_hidden = facts["container"] and complaint and "No devices were found" not in complaint
    if not devices and not driver["loaded"] and not bus_may_be_hidden:
        problem = "No NVIDIA GPU is on the PCI bus. Check its seating, or its pass-through."
        return Verdict("no_gpu", "no_gpu", problem + said)
    if not (driver["loaded"] or driver["installed"] or complaint):
        return Verdict("no_driver", "no_driver", "No NVIDIA driver is installed. The nvidia_driver role installs one.")
    if devices and not pci.usable(devices):
        problem = "Every GPU is older than Turing or is bound to vfio-pci. Use a newer card, or release one."
        return Verdict("broken", "no_usable_gpu", problem + said)
    if driver["flavour"] == "proprietary" and any(device["architecture"] == "blackwell" for device in devices):
        problem = "Blackwell cards need NVIDIA's open kernel modules, and this driver is the proprietary one."
        return Verdict("broken", "proprietary_on_blackwell", f"{problem} Install the open modules and reboot.")
    if driver["loaded"] and not complaint:
        problem = "The NVIDIA module is loaded, but nvidia-smi is not on the PATH. Install the driver's utilities."
        return Verdict("broken", "no_utilities", problem)
    if not driver["loaded"] and not facts["container"] and driver["installed"]:
        return _of_unloaded_module(facts, nouveau_blacklisted)
    if not driver["loaded"] and facts["container"]:
        problem = "This container cannot reach an NVIDIA driver. Load one on its host, and pass the GPUs in."
        return Verdict("broken", "not_in_container", problem + said)
    return Verdict("broken", "no_devices", f"The NVIDIA driver finds no GPU. {KERNEL_LOG}{said}")


def _of_unloaded_module(facts: GpuFacts, nouveau_blacklisted: bool) -> Verdict:
    version = facts["driver"]["installed"]
    if not facts["driver"]["module"]:
        problem = f"Driver {version} has no module for the running kernel. Install its headers; run `dkms autoinstall`."
        return Verdict("broken", "no_module", problem)
    if any(device["driver"] == "nouveau" for device in facts["pci"]):
        if nouveau_blacklisted:
            return Verdict("reboot_pending", "nouveau", f"nouveau holds the GPU until a reboot loads driver {version}.")
        return Verdict("broken", "nouveau", "nouveau holds the GPU. Blacklist it, rebuild the initramfs and reboot.")
    if facts["secure_boot"]:
        return Verdict(
            "broken",
            "secure_boot",
            f"Driver {version} is not loaded, and Secure Boot is on: the kernel refuses a module whose key is not "
            "enrolled. Enrol the key with `mokutil --import` and confirm at the console, or turn Secure Boot off.",
        )
    problem = f"Driver {version} is installed but not loaded. Run `modprobe nvidia`, or reboot. {KERNEL_LOG}"
    return Verdict("broken", "not_loaded", problem)


def of_complaint(complaint: str) -> Verdict:
    return Verdict("broken", "gpu_lost", f"A GPU has failed. Reboot the host. {KERNEL_LOG} nvidia-smi: {complaint}")


def of_cuda_error(error: Mapping[str, Any], where: str = "") -> Verdict:
    if error["call"] == "dlopen":
        problem = f"libcuda cannot be loaded ({error['text']}). Install the driver's compute libraries."
        return Verdict("broken", "no_libcuda", problem)
    failed = f"{error['call']} failed{where} with {error['text']}."
    if error["status"] == DRIVER_MISMATCH:
        return Verdict("reboot_pending", "version_mismatch", f"{failed} libcuda is not the loaded driver's. Reboot.")
    if error["status"] == SYSTEM_NOT_READY:
        fix = (
            "NVSwitch hosts need Fabric Manager at the driver's exact version: `systemctl status nvidia-fabricmanager`."
        )
        return Verdict("broken", "fabric_manager", f"{failed} {fix}")
    return Verdict("broken", "cuda_error", f"{failed} Run `modprobe nvidia-uvm`, or reboot. {KERNEL_LOG}")
