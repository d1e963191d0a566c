"""Kernels, their NVIDIA modules, the initramfs and Secure Boot."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.system import edits
from ...base.system.packages.manager import Installed, Kind, Manager
from ...base.versions import numbers

_MODULE_NAMES = ("nvidia", "nvidia-current-open", "nvidia-current")  # Debian's packaging has used all three


def tool(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin:/usr/bin")


def in_use() -> list[str]:
    """The running kernel, then the next boot's if that is another."""
    running = os.uname().release
    upcoming = _next_boot()
    return [running, upcoming] if upcoming and upcoming != running else [running]


def _next_boot() -> str | None:
    grubby = tool("grubby")
    chosen = run([grubby, "--default-kernel"], check=False).stdout.strip() if grubby else ""
    images = [Path(chosen)] if "vmlinuz-" in chosen else Path("/boot").glob("vmlinuz-*")
    releases = [image.name.removeprefix("vmlinuz-") for image in images]
    return max((release for release in releases if Path("/lib/modules", release).is_dir()), key=numbers, default=None)


def has_headers(kernel: str) -> bool:
    return Path("/lib/modules", kernel, "build").is_dir()


def headers(kind: Kind, kernel: str) -> str:
    """The package that holds one kernel's headers."""
    if kind == "apt":
        return f"linux-headers-{kernel}"
    release, _plus, variant = kernel.partition("+")
    variant = "uek" if "uek" in release else variant
    return f"kernel-{variant}-devel-{release}" if variant else f"kernel-devel-{release}"


def header_followers(manager: Manager, installed: Installed) -> dict[str, str]:
    """The packages that bring future kernels' headers, at the installed version so that no new kernel comes along.

    On RHEL dkms needs them, and left to itself dnf takes the newest, with a kernel that lacks most of its modules.
    """
    followers = {
        name.replace("linux-image", "linux-headers").replace("-core", "-devel-matched"): version
        for name, version in installed.versions.items()
        if re.fullmatch(r"linux-image-(?!unsigned)[a-z].*|kernel(-\w+)?-core", name)
    }
    wanted = followers.keys() - installed.versions.keys()
    return {name: followers[name] for name in sorted(wanted) if manager.obtainable(name, followers[name])}


def module_version(kernel: str) -> str | None:
    modinfo = tool("modinfo")
    for name in _MODULE_NAMES if modinfo else ():
        version = run([str(modinfo), "-k", kernel, "-F", "version", name], check=False).stdout.strip()
        if version:
            return version
    return None


def ensure_modules(version: str, timeout: float) -> None:
    """Package scripts can succeed without building the module, so look, and build what is missing."""
    for kernel in in_use():
        if module_version(kernel) == version:
            continue
        build = run([tool("dkms") or "dkms", "autoinstall", "-k", kernel], timeout, check=False)
        if module_version(kernel) != version:
            said = "\n".join((build.stdout + build.stderr).strip().splitlines()[-10:])
            raise HearthError(
                f"Driver {version} has no module for kernel {kernel}. Read make.log under /var/lib/dkms/nvidia/, "
                f"and choose a driver that supports this kernel. dkms said:\n{said}"
            )


def rebuild_initramfs(timeout: float) -> None:
    for name, options in (("update-initramfs", ["-u", "-k", "all"]), ("dracut", ["--force", "--regenerate-all"])):
        program = tool(name)
        if program:
            run([program, *options], timeout)
            return


def signing_certificate(default: str) -> str:
    """The certificate with whose key DKMS signs modules."""
    files = [Path("/etc/dkms/framework.conf"), *sorted(Path("/etc/dkms/framework.conf.d").glob("*.conf"))]
    named = re.findall(r"""^\s*mok_certificate=["']?([^"'\s]+)""", "\n".join(map(edits.text, files)), re.MULTILINE)
    return named[-1] if named else default


def is_enrolled(certificate: str) -> bool:
    mokutil = tool("mokutil")
    if not mokutil or not Path(certificate).exists():
        return False
    # Its exit status differs between releases. A key that only awaits enrolment is "in the enrollment request".
    answer = run([mokutil, "--test-key", certificate], check=False).stdout
    return bool(re.search(r"is already (enrolled|in db|in the built-in trusted keyring)", answer))
