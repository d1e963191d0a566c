"""The host's package manager."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...errors import HearthError
from ..os_release import os_release
from .apt import Apt
from .dnf import Dnf
from .manager import Manager


def manager(
    timeout: float = 3600, env: Mapping[str, str] | None = None, apt: Sequence[str] = (), dnf: Sequence[str] = ()
) -> Manager:
    """By the system's family, since either can have the other's tool. `apt` and `dnf` are options for that one."""
    release = os_release()
    if release.family & {"debian", "ubuntu"}:
        return Apt(timeout, env or {}, apt)
    if release.family & {"rhel", "fedora"}:
        return Dnf(timeout, env or {}, dnf)
    raise HearthError(f"{release.title} uses neither apt nor dnf, so no package can be installed on it.")
