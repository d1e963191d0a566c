"""Changing the driver's packages: solved first, one transaction, and taken back if no module comes of it."""

from __future__ import annotations

import re
from dataclasses import replace

from ...base.errors import HearthError
from ...base.system import edits
from ...base.system.packages.manager import Manager, Transaction
from ...model.findings import error as refusal
from ...model.specs import Finding
from . import family, hostconfig, kernels, pins, repository
from .decision import Target
from .distributions import SEPARATE_FABRIC_MANAGER, Distribution
from .observe import Host
from .selection import select
from .settings import Settings

_KERNEL = re.compile(r"kernel(-\w+)?-core|kernel(-uek)?|linux-image-.*")


def lacking(settings: Settings, host: Host) -> list[Finding]:
    """What the installation would miss in the host's own repositories. Changes nothing."""
    manager = repository.manager_for(settings)
    problems = {name: refusal("driver-headers", text) for name, text in _absent_headers(manager).items()}
    if manager.kind == "dnf" and "dkms" not in host.installed.versions:
        problems["dkms"] = refusal(
            "driver-dkms",
            "The driver needs dkms, and none of this host's repositories has it. To get it, enable EPEL: "
            "`dnf install epel-release` on Rocky and AlmaLinux; https://docs.fedoraproject.org/en-US/epel/ for RHEL.",
        )
    return [problems[name] for name in manager.lacking(list(problems))] if problems else []


def change_packages(settings: Settings, host: Host, distribution: Distribution, target: Target) -> str:
    """Returns the full version that is now installed, with a module for the running and the next kernel."""
    manager = repository.manager_for(settings)
    source = repository.source_for(distribution, settings)
    if not manager.add_source(source):
        manager.refresh(source)
    manager.prepare()
    selection = select(target, distribution, manager.offered(source), host.members, settings.minimum_version)
    support = _support(manager, host, target.tools())
    pin_tools = [name for name in distribution.packaging.pin_tools if name not in host.installed.versions]
    if pin_tools:  # by themselves, so that the pin already holds for the driver's own transaction
        manager.commit(Transaction(dict.fromkeys(pin_tools)))
    transaction = replace(selection.transaction, install={**selection.transaction.install, **support})

    pin = edits.Edits()
    try:
        pin.write(pins.files(manager.kind, selection.version, selection.pins))  # the solver reads it for dependencies
        _simulate(manager, host, transaction, selection.version)
    except BaseException:
        pin.undo()
        raise
    try:
        manager.commit(transaction)
        kernels.ensure_modules(selection.version, settings.timeout)
    except HearthError as error:
        pin.undo()
        raise HearthError(f"{error}\n{_take_back(settings, manager, host)}") from error
    return selection.version


def _support(manager: Manager, host: Host, tools: list[str]) -> dict[str, str | None]:
    """Kernel headers and tools that are not there yet."""
    support: dict[str, str | None] = dict.fromkeys(name for name in tools if name not in host.installed.versions)
    for package, problem in _absent_headers(manager).items():
        if not manager.obtainable(package):
            raise HearthError(f"{problem} The driver was not changed.")
        support[package] = None
    return {**support, **kernels.header_followers(manager, host.installed)}


def _absent_headers(manager: Manager) -> dict[str, str]:
    """Each package of headers that is not installed, with what to say if it cannot be had."""
    return {
        kernels.headers(manager.kind, kernel): (
            f"The driver needs the headers of the {'next' if position else 'running'} kernel, and no repository has "
            f"{kernels.headers(manager.kind, kernel)}. Distributions drop old kernels (Rocky and AlmaLinux move them "
            "to their vaults): upgrade the kernel and reboot, or install the headers yourself."
        )
        for position, kernel in enumerate(kernels.in_use())
        if not kernels.has_headers(kernel)
    }


def _simulate(manager: Manager, host: Host, transaction: Transaction, version: str) -> None:
    try:
        added, removed = manager.simulate(transaction)
    except HearthError as error:
        raise HearthError(
            f"Driver {version} cannot be installed, so nothing was. Enable the repository that has what is missing "
            f"(on the RHEL family, dkms is in EPEL), or remove what conflicts.\n{error}"
        ) from error
    new_kernels = ", ".join(filter(_KERNEL.fullmatch, added))
    if new_kernels:
        raise HearthError(
            f"Installing driver {version} would add a kernel ({new_kernels}), which the host would boot next and "
            "which may lack its modules. Upgrade the system, reboot, and run again. The driver was not changed."
        )
    strangers = sorted(set(removed) - {*host.members, SEPARATE_FABRIC_MANAGER})
    if strangers:
        raise HearthError(
            f"Installing driver {version} would remove {', '.join(strangers)}, which is not part of the driver. "
            "Remove that yourself if it can go, and run again. The driver was not changed."
        )


def _take_back(settings: Settings, manager: Manager, host: Host) -> str:
    """Return to the driver packages that the host had, and say how that went."""
    now = manager.installed()
    members = family.members(now.versions)
    if members == host.members and not now.unfinished & set(members):
        return "The driver's packages are as they were."
    try:
        manager.commit(Transaction(host.members, sorted(set(members) - set(host.members)), purge=True))
        kernels.rebuild_initramfs(settings.timeout)
    except HearthError as error:
        former = " ".join(f"{name}={version}" for name, version in sorted(host.members.items())) or "no driver"
        return f"Going back failed too, so do not reboot before this is mended. The host had: {former}\n{error}"
    return "The driver's packages were put back as they were."


def ban_nouveau(settings: Settings) -> None:
    """Also refreshes any NVIDIA module that the initramfs holds."""
    changes = edits.Edits()
    changes.write({hostconfig.BLACKLIST: hostconfig.BLACKLIST_UNFINISHED})
    kernels.rebuild_initramfs(settings.timeout)
    changes.write({hostconfig.BLACKLIST: hostconfig.BLACKLIST_FINISHED})
