"""The supported systems, as data. A new release of one of them is a new row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...base.system.os_release import OsRelease

ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}
SUPPORTED = "Ubuntu 22.04 and 24.04, Debian 12 and 13, and the RHEL 9 family, on x86_64 or aarch64"
FIRST_UNNUMBERED_BRANCH = 590  # before it, Ubuntu's package names hold the branch
FIRST_OPEN_ONLY_BRANCH = 620
FIRST_SEPARATE_FABRIC_BRANCH = 620  # from it, Fabric Manager has numbers of its own

SEPARATE_FABRIC_MANAGER = "nvidia-fabricmanager-direct"
NVLINK5_TOOLS = ("nvlsm", "infiniband-diags")  # numbered apart from the driver


@dataclass(frozen=True)
class Key:
    file: str
    fingerprint: str


@dataclass(frozen=True)
class Packaging:
    """Package names. `{n}` stands for `-580` on a branch with numbered names, and for nothing on later ones."""

    manager: str
    userland: tuple[str, ...]
    modules: Mapping[str, str]  # by flavour
    if_offered: tuple[str, ...] = ()  # separate packages in some releases, part of `userland` in others
    pin_tools: tuple[str, ...] = ()  # without them the package manager ignores our pin
    fabric_library: str = "libnvidia-fmdrv1"
    signing_certificate: str = "/var/lib/dkms/mok.pub"


@dataclass(frozen=True)
class Distribution:
    folder: str  # in NVIDIA's repository
    packaging: Packaging
    key: Key
    default_branch: int = 580
    first_branch: int = 580
    machine: str = "x86_64"

    def required(self, branch: int, flavour: str) -> list[str]:
        return [_spell(name, branch) for name in (*self.packaging.userland, self.packaging.modules[flavour])]

    def fabric(self, branch: int, nvlink5: bool) -> list[str]:
        """Fabric Manager's packages that have the driver's version."""
        manager = "nvidia-fabricmanager" if branch < FIRST_SEPARATE_FABRIC_BRANCH else self.packaging.fabric_library
        return [manager, "libnvidia-nscq", *(["libnvsdm"] if nvlink5 and self.machine == "x86_64" else [])]

    def optional(self, branch: int) -> list[str]:
        return [_spell(name, branch) for name in self.packaging.if_offered]


_UBUNTU = Packaging(
    "apt",
    userland=("libnvidia-compute{n}",),
    modules={"open": "nvidia-dkms{n}-open", "proprietary": "nvidia-dkms{n}"},
    if_offered=("nvidia-utils{n}", "nvidia-compute-utils{n}", "nvidia-persistenced"),
    signing_certificate="/var/lib/shim-signed/mok/MOK.der",
)
_DEBIAN = Packaging(
    "apt",
    userland=("nvidia-driver-cuda",),
    modules={"open": "nvidia-kernel-open-dkms", "proprietary": "nvidia-kernel-dkms"},
    if_offered=("nvidia-persistenced",),
)
_RHEL = Packaging(
    "dnf",
    userland=("nvidia-driver-cuda",),
    modules={"open": "kmod-nvidia-open-dkms", "proprietary": "kmod-nvidia-latest-dkms"},
    if_offered=("nvidia-persistenced", "nvidia-modprobe"),
    pin_tools=("python3-dnf-plugin-versionlock",),
    fabric_library="libnvidia-fmdrv",
)

_DEB_KEY = Key("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_DEBIAN13_KEY = Key("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
_RPM_KEY = Key("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
CONTAINER_KEY = Key("gpgkey", "C95B321B61E88C1809C4F759DDCAE044F796ECB0")

DISTRIBUTIONS = {
    ("ubuntu", "22.04"): Distribution("ubuntu2204", _UBUNTU, _DEB_KEY),
    ("ubuntu", "24.04"): Distribution("ubuntu2404", _UBUNTU, _DEB_KEY),
    ("debian", "12"): Distribution("debian12", _DEBIAN, _DEB_KEY),
    ("debian", "13"): Distribution("debian13", _DEBIAN, _DEBIAN13_KEY, default_branch=595, first_branch=590),
    ("rhel", "9"): Distribution("rhel9", _RHEL, _RPM_KEY),
}


def _spell(name: str, branch: int) -> str:
    return name.format(n=f"-{branch}" if branch < FIRST_UNNUMBERED_BRANCH else "")


def identify(release: OsRelease, machine: str) -> Distribution | None:
    system = ("rhel", release.version.split(".")[0]) if "rhel" in release.family else (release.name, release.version)
    row = DISTRIBUTIONS.get(system)
    return replace(row, machine=machine) if row and machine in ARCHITECTURES else None
