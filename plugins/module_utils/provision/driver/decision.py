"""What to do about a host's driver. Pure: the pre-flight, check mode and the real run share it."""

from __future__ import annotations

from dataclasses import dataclass

from ...base.versions import numbers
from ...model.specs import Finding
from . import family
from .distributions import (
    FIRST_OPEN_ONLY_BRANCH,
    FIRST_SEPARATE_FABRIC_BRANCH,
    NVLINK5_TOOLS,
    SEPARATE_FABRIC_MANAGER,
    SUPPORTED,
    Distribution,
)
from .hostconfig import FABRIC_MANAGER, PERSISTENCED
from .observe import Gpus, Host
from .settings import Settings

OPEN_ONLY = frozenset({"blackwell"})
RIVALS = frozenset({"nouveau", "nova_core", "NovaCore"})


@dataclass(frozen=True)
class Target:
    request: str  # a branch or a full version
    flavour: str
    fabric_manager: bool = False
    nvlink5: bool = False
    persistence: bool = True

    def versioned(self, distribution: Distribution) -> list[str]:
        """Packages that must all be at the driver's version."""
        branch = family.branch(self.request)
        fabric = distribution.fabric(branch, self.nvlink5) if self.fabric_manager else []
        return [*distribution.required(branch, self.flavour), *fabric]

    def tools(self) -> list[str]:
        """Packages that are numbered apart from the driver."""
        separate = self.fabric_manager and family.branch(self.request) >= FIRST_SEPARATE_FABRIC_BRANCH
        return [*([SEPARATE_FABRIC_MANAGER] if separate else []), *(NVLINK5_TOOLS if self.nvlink5 else ())]

    @property
    def units(self) -> list[str]:
        return [*([PERSISTENCED] if self.persistence else []), *([FABRIC_MANAGER] if self.fabric_manager else [])]


@dataclass(frozen=True)
class Decision:
    """With a target there is work to do. Without one, `state` is the result."""

    state: str  # ready, reboot_pending, no_gpu, unmanaged, refused; with a target: would_change
    message: str
    target: Target | None = None
    replaces: bool = False  # the work changes the driver itself
    packages: bool = False  # the work needs the package manager
    errors: tuple[Finding, ...] = ()


def decide(settings: Settings, host: Host) -> Decision:
    gpus = host.gpus
    if not settings.manage:
        return Decision("unmanaged", "nvidia_driver_manage is false, so the driver is left as it is.")
    if gpus.state == "no_gpu":
        return Decision("no_gpu", "This host has no NVIDIA GPU, so it gets no driver.")
    if gpus.state == "hung":
        return _refuse(_error("hung", f"The driver does not answer, so it is not touched. {gpus.problem}"))
    if gpus.container:
        return _in_container(settings, gpus)
    if settings.flavour == "proprietary" and gpus.architectures & OPEN_ONLY:
        fix = "Set nvidia_driver_flavour to open."
        return _refuse(_error("proprietary-blackwell", f"Blackwell GPUs work only with the open modules. {fix}"))
    if not host.pinned:
        verdict = _judge_foreign(settings, host)
        if verdict:
            return verdict
    if host.distribution is None:
        return _refuse(
            _error(
                "unsupported-system",
                f"{host.system} needs a driver, and hearth.sglang installs one only on {SUPPORTED}. Install driver "
                f"{settings.version or settings.minimum_version + ' or later'} yourself; it will be left alone.",
            )
        )
    decision = _plan(settings, host, host.distribution)
    errors = _obstacles(settings, host, host.distribution, decision)
    return _refuse(*errors) if errors else decision


def _error(code: str, message: str) -> Finding:
    return {"level": "error", "code": f"driver-{code}", "message": message.strip()}


def _refuse(*errors: Finding) -> Decision:
    return Decision("refused", "\n".join(error["message"] for error in errors), errors=errors)


def _acceptable(settings: Settings, version: str | None) -> bool:
    if not version or numbers(version) < numbers(settings.minimum_version):
        return False
    return not settings.version or family.satisfies(version, settings.version)


def _suits(settings: Settings, gpus: Gpus, flavour: str | None) -> bool:
    if flavour == "proprietary" and gpus.architectures & OPEN_ONLY:
        return False
    return flavour is None or settings.flavour in ("auto", flavour)


def _in_container(settings: Settings, gpus: Gpus) -> Decision:
    whose = "In a container the driver belongs to the machine outside, and nothing is installed"
    if gpus.state != "working":
        fix = "Install the driver out there, and pass the GPUs and the driver's libraries in."
        return _refuse(_error("container", f"{whose}. {fix} {gpus.problem}"))
    if not _acceptable(settings, gpus.loaded):
        wanted = settings.version or f"{settings.minimum_version} or later"
        return _refuse(_error("container", f"{whose}. It has {gpus.loaded}; change it to {wanted} out there."))
    return Decision("ready", f"Driver {gpus.loaded} works. {whose}.")


def _judge_foreign(settings: Settings, host: Host) -> Decision | None:
    """The verdict on a driver that somebody else installed; None if we must install our own."""
    gpus = host.gpus
    version = gpus.installed or gpus.loaded
    if gpus.state == "no_driver" or not _acceptable(settings, version) or not _suits(settings, gpus, gpus.flavour):
        return None
    if gpus.state == "working":
        return Decision("ready", f"Driver {version} works. hearth.sglang did not install it, and leaves it alone.")
    if gpus.state == "reboot_pending":
        return Decision("reboot_pending", reboot_reason(gpus, str(version), gpus.flavour) or gpus.problem)
    if settings.version:
        return None
    fix = "Repair it, or set nvidia_driver_version to have it replaced."
    return _refuse(_error("broken", f"Driver {version}, which is not ours, does not work. {gpus.problem} {fix}"))


def reboot_reason(gpus: Gpus, version: str, flavour: str | None) -> str | None:
    """Why this installed driver cannot take the GPUs before the next boot."""
    rivals = sorted(gpus.bound_to & RIVALS)
    if rivals:
        return f"Reboot pending: driver {version} is installed, and {rivals[0]} still holds the GPU."
    if gpus.loaded and gpus.loaded != version:
        return f"Reboot pending: driver {version} is installed, and {gpus.loaded} is still loaded."
    if gpus.loaded and gpus.flavour and flavour and gpus.flavour != flavour:
        return f"Reboot pending: the {flavour} module is installed, and the {gpus.flavour} one is still loaded."
    return None


def _packaged(host: Host, distribution: Distribution) -> tuple[str | None, str | None]:
    """The version and flavour of the installed kernel module package."""
    for name, package_version in host.members.items():
        version = family.driver_version(package_version)
        for flavour in distribution.packaging.modules:
            if version and name == distribution.required(family.branch(version), flavour)[-1]:
                return version, flavour
    return None, None


def _plan(settings: Settings, host: Host, distribution: Distribution) -> Decision:
    gpus = host.gpus
    version, flavour = _packaged(host, distribution)
    kept = [each for each in (version, host.pinned) if host.pinned and each and _acceptable(settings, each)]
    default = max(distribution.default_branch, family.branch(settings.minimum_version))
    request = kept[0] if kept else settings.version or str(default)
    wanted = settings.flavour
    if wanted == "auto":
        still_made = family.branch(request) < FIRST_OPEN_ONLY_BRANCH
        wanted = flavour if flavour and host.pinned and still_made and _suits(settings, gpus, flavour) else "open"
    switched = bool(gpus.nvswitches or host.nvlink5)
    fabric = settings.fabric_manager == "always" or (settings.fabric_manager == "auto" and switched)
    target = Target(request, wanted, fabric, fabric and host.nvlink5, settings.persistence)
    named = f"driver {request} ({wanted} modules{', with Fabric Manager' if fabric else ''})"

    versions = {family.driver_version(each) for each in host.members.values()}
    if not host.pinned or versions != {request} or flavour != wanted:
        former = version or gpus.installed or gpus.loaded
        doing = f"Replace driver {former} with {named}." if former else f"Install {named}."
        return Decision("would_change", doing, target, replaces=True, packages=True)

    needed = {*target.versioned(distribution), *target.tools(), *distribution.packaging.pin_tools}
    missing = sorted(needed - set(host.installed.versions))
    unbuilt = [kernel for kernel, built in host.modules.items() if built != request]
    reboot = reboot_reason(gpus, request, wanted)
    chores = {
        f"install {', '.join(missing)}": bool(missing),
        "finish an interrupted installation": bool(host.installed.unfinished & set(host.members)),
        f"build the module for kernel {', '.join(unbuilt)}": bool(unbuilt),
        "renew the pin": host.pinned != request,
    }
    packages = any(chores.values())
    chores["restore its configuration"] = not host.configured or not host.enabled >= set(target.units)
    chores["start it"] = not reboot and (gpus.state != "working" or not host.active >= set(target.units))
    if any(chores.values()):
        todo = "; ".join(chore for chore, needed in chores.items() if needed)
        return Decision("would_change", f"Keep {named}: {todo}.", target, packages=packages)
    if reboot:
        return Decision("reboot_pending", reboot)
    return Decision("ready", f"The {named} works and is pinned.")


def _obstacles(settings: Settings, host: Host, distribution: Distribution, decision: Decision) -> list[Finding]:
    gpus, target, errors = host.gpus, decision.target, []
    if gpus.secure_boot and not host.enrolled and (decision.replaces or gpus.state != "working"):
        errors.append(
            _error(
                "secure-boot",
                f"Secure Boot is on, and the key that signs the driver's modules ({host.certificate}) is not enrolled, "
                "so the kernel would reject them. Install dkms and mokutil, create the key if it is missing (see "
                f"docs/reference/driver.md), run `mokutil --import {host.certificate}`, reboot, and choose "
                "'Enroll MOK' at the machine's console. Or turn Secure Boot off in the firmware.",
            )
        )
    if target is None or not decision.replaces:
        return errors
    branch = family.branch(target.request)
    if gpus.unusable:
        cause = "Every GPU is older than Turing, which CUDA 13 needs, or is bound to vfio-pci."
        errors.append(_error("no-usable-gpu", f"{cause} Use a newer card, or release one."))
    if branch < distribution.first_branch:
        fix = f"Set nvidia_driver_version to {distribution.default_branch}, or leave it empty."
        errors.append(_error("no-branch", f"NVIDIA has no branch {branch} for {distribution.folder}. {fix}"))
    if target.flavour == "proprietary" and branch >= FIRST_OPEN_ONLY_BRANCH:
        fix = "Set nvidia_driver_flavour to open."
        errors.append(_error("no-proprietary", f"Branch {branch} has no proprietary modules. {fix}"))
    if host.runfile:
        fix = "Remove it with `nvidia-uninstall` first."
        errors.append(_error("runfile", f"The present driver is from NVIDIA's .run installer. {fix}"))
    held = " ".join(sorted(host.installed.held & set(host.members)))
    if held:
        errors.append(
            _error("held", f"Somebody holds the driver's packages. To allow the change: apt-mark unhold {held}")
        )
    if host.users and not settings.allow_live_change:
        errors.append(
            _error(
                "in-use",
                f"The plan is: {decision.message} But the GPUs are in use by {', '.join(host.users)}, and after the "
                "change nothing can start on them until a reboot. Stop those, or set nvidia_driver_allow_live_change "
                "to true.",
            )
        )
    return errors


def reboot_obstacle(settings: Settings, host: Host, local: bool) -> str | None:
    """Why the role may not do a pending reboot itself, and what the operator can do."""
    if local:
        return "Ansible runs on this host, so it is never rebooted from here. Reboot it and run again."
    if not settings.reboot:
        return "Reboot the host and run again, or set nvidia_driver_reboot to true. maintenance.yml reboots in turns."
    if host.users and not settings.allow_live_change:
        return (
            f"It is not rebooted under {', '.join(host.users)}. Reboot it yourself, or set "
            "nvidia_driver_allow_live_change to true."
        )
    return None
