"""Whether this operating system can serve at all."""

from __future__ import annotations

import platform
from collections.abc import Iterator

from ...base.system.os_release import OsRelease, glibc, os_release
from ...model.findings import error, warning
from ...model.specs import Finding
from .request import Request, version_tuple

SUPPORTED = "Ubuntu 22.04 or 24.04, Debian 12 or 13, or the RHEL 9 family"
RELEASES = {"ubuntu": ("22.04", "24.04"), "debian": ("12", "13")}
GLIBC = "2.34"


def check(request: Request) -> Iterator[Finding]:
    if not (request.root / "run/systemd/system").is_dir():
        yield error("no-systemd", "systemd is not running, and services are systemd units. Use a host that boots it.")
    if platform.machine() not in ("x86_64", "aarch64"):
        yield error("architecture", f"SGLang has no build for {platform.machine()}. Use an x86_64 or aarch64 host.")
    yield from _distribution(os_release(request.root))
    found = glibc()
    needs_wheels = any("image" not in service.get("engine", {}) for service in request.started)
    if needs_wheels and version_tuple(found or "0") < version_tuple(GLIBC):
        yield error(
            "glibc",
            f"SGLang's wheels need glibc {GLIBC}, and this host has {found or 'another C library'}. "
            f"Use {SUPPORTED}, or an engine image.",
        )


def _distribution(release: OsRelease) -> Iterator[Finding]:
    name, version, family, title = release.name, release.version, release.family, release.title
    if version in RELEASES.get(name, ()) or (family & {"rhel", "fedora"} and version.split(".")[0] == "9"):
        return
    oldest = "9" if "rhel" in family else RELEASES.get(name, ("0",))[0]
    if family & {"debian", "ubuntu", "rhel"} and (not version or version_tuple(version) >= version_tuple(oldest)):
        yield warning(
            "distribution",
            f"{title} is untested. Bring your own driver, or use {SUPPORTED}.",
        )
    else:
        yield error("distribution", f"{title} is not supported. Use {SUPPORTED}.")
