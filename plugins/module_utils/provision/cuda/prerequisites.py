"""What compiling kernels while serving needs from the system: an account to do it as, a C++ compiler, libraries."""

from __future__ import annotations

from ...base.layout import SERVICE_USER
from ...base.system import accounts
from ...base.system.packages import api as packages
from ..driver import family

# SGLang's kernels load libnuma, and its hierarchical cache compiles against OpenSSL. Python.h comes with a build.
PACKAGES = {
    "apt": ("g++", "libnuma1", "libssl-dev"),
    "dnf": ("gcc-c++", "numactl-libs", "openssl-devel"),
}


def ensure_packages(check_mode: bool) -> list[str]:
    """Returns the packages that were missing."""
    manager = packages.manager()
    there = manager.installed()
    absent = [name for name in PACKAGES[manager.kind] if name not in there.versions or name in there.unfinished]
    if absent and not check_mode:
        manager.install(
            absent, "Mend the host's package sources, or set `cuda_system_packages: false`.", family.members
        )
    return absent


def ensure_account(check_mode: bool) -> bool:
    """Returns whether the account was missing."""
    if accounts.find(SERVICE_USER):
        return False
    if not check_mode:
        accounts.create(SERVICE_USER)
    return True


def account_warning() -> str | None:
    found = accounts.find(SERVICE_USER)
    if not found or found.pw_uid < accounts.FIRST_LOGIN_UID:
        return None
    return (
        f"{SERVICE_USER} is a login account (uid {found.pw_uid}), so logind deletes its shared memory at each "
        "logout, which kills a running engine. Make it a system account, or set RemoveIPC=no in logind.conf."
    )
