"""NVIDIA's repositories, or mirrors of them, as package sources."""

from __future__ import annotations

import platform
from pathlib import Path

from ...base import defaults
from ...base.errors import HearthError
from ...base.system.os_release import os_release
from ...base.system.packages import api as packages
from ...base.system.packages.manager import Manager, Source
from .distributions import ARCHITECTURES, CONTAINER_KEY, SUPPORTED, Distribution, identify
from .hostconfig import HEADER
from .settings import Settings

NAME = "hearth-nvidia"
# apt refuses to run when one address has two keyrings, so NVIDIA's address gets the path that cuda-keyring uses.
_KEYRING = Path("/usr/share/keyrings/cuda-archive-keyring.gpg")
_PRIORITY = f"""# {HEADER}
# Adding the repository must not let an upgrade replace a driver that came from elsewhere.

Package: *nvidia-container* libnvidia-egl*
Pin: release l=NVIDIA CUDA
Pin-Priority: 500

Package: *nvidia* cuda-drivers* libcuda1 libcudadebugger1 libnvcuvid1 libnvoptix1 libxnvctrl*
Pin: release l=NVIDIA CUDA
Pin-Priority: 99
"""


def this_system() -> tuple[str, Distribution | None]:
    """The system's name for a person, and its row if it is supported."""
    release, machine = os_release(), platform.machine()
    return f"{release.title} on {machine}", identify(release, machine)


def manager_for(settings: Settings) -> Manager:
    """With dnf only this one sees the source's driver packages, and every branch, whichever stream is enabled."""
    dnf = ("--allowerasing", f"--disableexcludes={NAME}", f"--setopt={NAME}.module_hotfixes=1")
    return packages.manager(settings.timeout, dnf=dnf)


def source_for(distribution: Distribution, settings: Settings) -> Source:
    url = f"{settings.repository_url}/{distribution.folder}/{ARCHITECTURES[distribution.machine]}"
    return Source(
        NAME,
        "NVIDIA CUDA",
        url,
        settings.key_url or f"{url}/{distribution.key.file}",
        [settings.key_fingerprint or distribution.key.fingerprint],
        ("nvidia_driver_repository_url", "nvidia_driver_key_fingerprint"),
        HEADER,
        keyring=_KEYRING if url.startswith(defaults.NVIDIA_DRIVER_REPOSITORY_URL) else None,
        preferences={Path("/etc/apt/preferences.d/hearth-nvidia-repository"): _PRIORITY.encode()},
        options="excludepkgs=*nvidia*-[0-9][0-9][0-9].*,cuda-drivers*,libnvsdm*\n",
    )


def _container_source(distribution: Distribution, settings: Settings) -> Source:
    """The container toolkit's own apt repository. A mirror that signs with its own key does so for both."""
    top, folder = settings.container_repository_url, {"x86_64": "amd64", "aarch64": "arm64"}[distribution.machine]
    is_mirror = top != defaults.NVIDIA_DRIVER_CONTAINER_REPOSITORY_URL
    key_url, fingerprint = (settings.key_url, settings.key_fingerprint) if is_mirror else ("", "")
    key = (key_url or f"{top}/{CONTAINER_KEY.file}", [fingerprint or CONTAINER_KEY.fingerprint])
    variables = ("nvidia_driver_container_repository_url", "nvidia_driver_key_fingerprint")
    return Source(f"{NAME}-container", "NVIDIA containers", f"{top}/stable/deb/{folder}", *key, variables, HEADER)


def set_up(settings: Settings, check_mode: bool) -> tuple[bool, Source]:
    """Add the source to this host. Says whether anything changed."""
    name, distribution = this_system()
    if distribution is None:
        raise HearthError(f"{name} has no NVIDIA repository that hearth.sglang knows. Supported: {SUPPORTED}.")
    source, manager = source_for(distribution, settings), manager_for(settings)
    changed = manager.add_source(source, check_mode)
    if settings.container_toolkit and manager.kind == "apt" and not manager.obtainable("nvidia-container-toolkit-base"):
        changed = manager.add_source(_container_source(distribution, settings), check_mode) or changed
    return changed, source
