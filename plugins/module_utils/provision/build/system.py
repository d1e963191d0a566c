"""The distribution's packages that a build or its engine needs, installed only when missing."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...base.commands import run
from ...base.progress import Progress
from ...base.system.packages import api as system_packages
from . import web


class Package(NamedTuple):
    apt: str
    dnf: str


GIT = Package("git", "git-core")
COMPILER = Package("g++", "gcc-c++")
NUMA = Package("libnuma1", "numactl-libs")
KERNEL_HEADERS = (Package("libnuma-dev", "numactl-devel"), Package("libibverbs-dev", "rdma-core-devel"))
PODMAN = Package("podman", "podman")
CONTAINER_TOOLKIT = Package("nvidia-container-toolkit-base", "nvidia-container-toolkit-base")


def python_headers(minor: str) -> Package:
    return Package(f"python{minor}-dev", f"python{minor}-devel")


def has_library(name: str) -> bool:
    return f"\t{name} " in run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], check=False).stdout


def require_program(program: str, package: Package, settings: Mapping[str, Any], progress: Progress) -> None:
    if not shutil.which(program):
        install([package], settings, progress)


def install(packages: Sequence[Package], settings: Mapping[str, Any], progress: Progress) -> None:
    if packages:
        manager = system_packages.manager(env=web.environment(settings))
        names = [getattr(package, manager.kind) for package in packages]
        progress(f"installing {', '.join(names)}")
        manager.install(
            names, "That takes root. Mend the host's package sources or install it yourself, and run again."
        )
