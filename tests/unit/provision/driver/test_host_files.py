from __future__ import annotations

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver import hostconfig, kernels, pins


def test_our_locks_are_replaced_and_others_kept(tmp_path, monkeypatch):
    path = tmp_path / "versionlock.list"
    monkeypatch.setitem(pins.PATHS, "dnf", path)
    path.write_text("kernel-0:5.14.0-1.*")
    for version, theirs in (("580.95.05", b"bash-0:5-1.*\n"), ("595.71.05", b"")):
        path.write_bytes(pins.files("dnf", version, {"nvidia-driver-cuda": f"3:{version}-1.el9"})[path] + theirs)
    locks = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    assert locks == ["kernel-0:5.14.0-1.*", "bash-0:5-1.*", "nvidia-driver-cuda-3:595.71.05-1.el9.*"]
    assert pins.pinned("dnf") == "595.71.05"


@pytest.mark.parametrize(
    ("kernel", "package"),
    [
        ("5.14.0-570.el9.x86_64", "kernel-devel-5.14.0-570.el9.x86_64"),
        ("5.14.0-570.el9.aarch64+64k", "kernel-64k-devel-5.14.0-570.el9.aarch64"),
        ("5.15.0-3.el9uek.x86_64", "kernel-uek-devel-5.15.0-3.el9uek.x86_64"),
    ],
)
def test_rpm_headers_are_those_of_exactly_that_kernel(kernel, package):
    assert kernels.headers("dnf", kernel) == package


@pytest.mark.parametrize(("vpd", "found"), [(b"\x82SMDL=SW_MNG", True), (b"\x82ConnectX-7", False)])
def test_a_switch_bridge_is_told_from_a_network_card(tmp_path, vpd, found):
    device = tmp_path / "0000:05:00.0"
    device.mkdir()
    (device / "vendor").write_text("0x15b3\n")
    (device / "vpd").write_bytes(vpd)
    assert hostconfig.has_nvlink5_bridge(tmp_path) is found
