"""Driver versions, and which packages make up a driver."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...base.versions import numbers

_DRIVER_VERSION = re.compile(r"(?:\d+:)?(\d{3}\.\d+(?:\.\d+)?)(?:[-+~]|$)")
_NAME = re.compile(r"nvidia|^libcuda|^cuda-drivers|^libnv|^libxnvctrl")
_PREBUILT_MODULE = re.compile(r"linux-(modules|objects)-nvidia-\d{3}")
_FLAVOURED = re.compile(r"dkms|kernel-source|^kmod-|-open|^cuda-drivers|^nvidia-(driver|headless)(-\d+)?(-server)?$")


def driver_version(package_version: str) -> str | None:
    """`580.95.05` from `3:580.95.05-1.el9`; None for a package that is numbered in another way."""
    match = _DRIVER_VERSION.match(package_version)
    return match[1] if match else None


def branch(version: str) -> int:
    return numbers(version)[0]


def satisfies(version: str, request: str) -> bool:
    """Whether a full version is the requested one, or on the requested branch."""
    return numbers(version) == numbers(request) if "." in request else branch(version) == int(request)


def is_member(name: str, package_version: str) -> bool:
    """Members move with the driver. The container toolkit and CUDA have numbers of their own, and do not."""
    if _PREBUILT_MODULE.match(name):
        return True
    return bool(_NAME.search(name)) and "pinning" not in name and driver_version(package_version) is not None


def members(packages: Mapping[str, str]) -> dict[str, str]:
    return {name: version for name, version in packages.items() if is_member(name, version)}


def is_flavoured(name: str) -> bool:
    """Whether a member holds, or depends on, one flavour of the kernel module."""
    return bool(_FLAVOURED.search(name))
