from __future__ import annotations

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.os_release import os_release
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver import family
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.decision import Target
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.distributions import (
    DISTRIBUTIONS,
    identify,
)
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.selection import select

UBUNTU = DISTRIBUTIONS["ubuntu", "24.04"]
BUILDS = ["580.105.08-0ubuntu1", "580.95.05-0ubuntu2", "580.95.05-0ubuntu1"]
OFFERED = {
    **dict.fromkeys(["libnvidia-compute-580", "nvidia-dkms-580-open", "nvidia-dkms-580", "nvidia-utils-580"], BUILDS),
    **dict.fromkeys(["libnvidia-compute", "nvidia-dkms-open"], ("595.71.05-1ubuntu1",)),
    **dict.fromkeys(["nvidia-fabricmanager", "libnvidia-nscq"], ("580.95.05-1",)),
    "nvidia-modprobe": [*BUILDS, "595.71.05-1ubuntu1"],
    "cuda-compat-13-0": BUILDS,
}


def selected(target, members=None, minimum="580"):
    return select(target, UBUNTU, OFFERED, members or {}, minimum)


def test_a_branch_means_its_newest_release_by_number():
    selection = selected(Target("580", "open"))
    assert selection.transaction.install == dict.fromkeys(
        ["libnvidia-compute-580", "nvidia-dkms-580-open", "nvidia-utils-580"], "580.105.08-0ubuntu1"
    )
    assert set(selection.pins) - set(selection.transaction.install) == {"nvidia-dkms-580", "nvidia-modprobe"}


def test_fabric_manager_holds_the_driver_at_a_release_that_has_both():
    install = selected(Target("580", "open", fabric_manager=True)).transaction.install
    assert (install["nvidia-fabricmanager"], install["nvidia-dkms-580-open"]) == ("580.95.05-1", "580.95.05-0ubuntu2")


def test_no_member_stays_behind_in_a_branch_change():
    members = dict.fromkeys(["libnvidia-compute-580", "nvidia-modprobe"], BUILDS[0])
    transaction = selected(Target("595", "open"), members).transaction
    assert transaction.remove == ["libnvidia-compute-580"]
    assert transaction.install["nvidia-modprobe"] == "595.71.05-1ubuntu1"


def test_the_outgoing_flavour_is_not_asked_for():
    assert "nvidia-dkms-580" not in selected(Target("580", "open"), {"nvidia-dkms-580": BUILDS[0]}).transaction.install


@pytest.mark.parametrize(
    ("target", "minimum", "words"),
    [
        (Target("620", "open"), "580", "no driver 620. From 580 up it has: 580.95.05, 580.105.08, 595.71.05"),
        (Target("580", "open"), "580.200", "no driver 580"),
        (Target("580.105.08", "open", fabric_manager=True), "580", "without nvidia-fabricmanager.*release: 580.95.05"),
    ],
)
def test_what_the_repository_lacks_is_named(target, minimum, words):
    with pytest.raises(HearthError, match=words):
        selected(target, minimum=minimum)


@pytest.mark.parametrize(
    ("name", "version", "member"),
    [
        ("kmod-nvidia-open-dkms", "3:580.95.05-1.el9", True),
        ("libcuda1", "535.247.01-1~deb12u1", True),
        ("libnvidia-compute-550:i386", "550.120-0ubuntu0.24.04.1", True),
        ("linux-modules-nvidia-550-server-6.8.0-51-generic", "6.8.0-51.52+1", True),
        ("linux-image-6.8.0-1016-nvidia", "6.8.0-1016.17", False),
        ("nvidia-container-toolkit", "1.18.0-1", False),
        ("nvidia-driver-pinning-580.95.05", "580.95.05-1", False),
        ("firmware-nvidia-graphics", "20250410-2", False),
        ("systemd", "252.38-1~deb12u1", False),
    ],
)
def test_the_family(name, version, member):
    assert family.is_member(name, version) is member


@pytest.mark.parametrize(
    ("release", "machine", "folder"),
    [
        ({"ID": "ubuntu", "VERSION_ID": "22.04"}, "aarch64", "ubuntu2204"),
        ({"ID": "almalinux", "ID_LIKE": "rhel centos fedora", "VERSION_ID": "9.6"}, "x86_64", "rhel9"),
        ({"ID": "rhel", "ID_LIKE": "fedora", "VERSION_ID": "10.0"}, "x86_64", None),
        ({"ID": "ol", "ID_LIKE": "fedora", "VERSION_ID": "9.5"}, "x86_64", "rhel9"),
        ({"ID": "debian"}, "x86_64", None),
        ({"ID": "debian", "VERSION_ID": "12"}, "ppc64le", None),
    ],
)
def test_systems(tmp_path, release, machine, folder):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/os-release").write_text("".join(f'{name}="{value}"\n' for name, value in release.items()))
    assert getattr(identify(os_release(tmp_path), machine), "folder", None) == folder
