from __future__ import annotations

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.os_release import OsRelease
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages.manager import Installed
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.decision import decide, reboot_obstacle
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.distributions import (
    DISTRIBUTIONS,
    identify,
)
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.hostconfig import (
    FABRIC_MANAGER,
    PERSISTENCED,
)
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.observe import Gpus, Host
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.settings import Settings

V = "580.95.05"
BLACKWELL = frozenset({"blackwell"})
BARE = Host(Gpus("no_driver"), "Debian 12", DISTRIBUTIONS["debian", "12"], certificate="/var/lib/dkms/mok.pub")
FOREIGN = replace(BARE, gpus=Gpus("working", loaded=V, installed=V, flavour="open"))
PACKAGES = {"nvidia-driver-cuda": f"{V}-1", "nvidia-kernel-open-dkms": f"{V}-1", "libcuda1": f"{V}-1"}
OURS = replace(
    FOREIGN,
    installed=Installed(PACKAGES),
    pinned=V,
    modules={"6.1.0-1": V},
    configured=True,
    enabled=frozenset({PERSISTENCED}),
    active=frozenset({PERSISTENCED}),
)


def gpus(host: Host, **changes) -> Host:
    return replace(host, gpus=replace(host.gpus, **changes))


def decided(host: Host, **settings):
    return decide(Settings.from_dict(settings), host)


@pytest.mark.parametrize(
    ("host", "settings", "state"),
    [
        (BARE, {"manage": False}, "unmanaged"),
        (gpus(BARE, state="no_gpu"), {}, "no_gpu"),
        (FOREIGN, {}, "ready"),
        (FOREIGN, {"version": 580}, "ready"),
        (gpus(FOREIGN, flavour="proprietary"), {}, "ready"),
        (gpus(FOREIGN, secure_boot=True), {}, "ready"),
        (gpus(FOREIGN, container=True), {}, "ready"),
        (replace(FOREIGN, distribution=None, runfile=True, engines=("sglang-a.service",)), {}, "ready"),
        (gpus(FOREIGN, state="reboot_pending", installed="580.105.08"), {}, "reboot_pending"),
        (OURS, {}, "ready"),
        (OURS, {"version": "580"}, "ready"),
        (gpus(OURS, state="reboot_pending", loaded="595.71.05"), {}, "reboot_pending"),
        (gpus(OURS, state="broken", flavour="proprietary"), {}, "reboot_pending"),
        (gpus(OURS, state="reboot_pending", loaded=None, bound_to=frozenset({"nouveau"})), {}, "reboot_pending"),
    ],
)
def test_hosts_that_are_not_touched(host, settings, state):
    decision = decided(host, **settings)
    assert (decision.state, decision.target) == (state, None)


@pytest.mark.parametrize(
    ("host", "settings", "asked", "flavour"),
    [
        (BARE, {}, "580", "open"),
        (BARE, {"minimum_version": "595.50"}, "595", "open"),
        (replace(BARE, distribution=DISTRIBUTIONS["debian", "13"]), {}, "595", "open"),
        (replace(gpus(BARE, secure_boot=True), enrolled=True), {}, "580", "open"),
        (gpus(FOREIGN, loaded="550.54.15", installed="550.54.15", flavour="proprietary"), {}, "580", "open"),
        (gpus(FOREIGN, state="broken", flavour="proprietary", architectures=BLACKWELL), {}, "580", "open"),
        (gpus(FOREIGN, state="broken"), {"version": V}, V, "open"),
        (OURS, {"version": "580.105.08"}, "580.105.08", "open"),
        (OURS, {"minimum_version": "580.100"}, "580", "open"),
        (OURS, {"flavour": "proprietary"}, V, "proprietary"),
        (replace(OURS, installed=Installed({**PACKAGES, "libcuda1": "580.105.08-1"})), {}, V, "open"),
        (replace(OURS, engines=("sglang-a.service",)), {"version": "595", "allow_live_change": "yes"}, "595", "open"),
        (gpus(OURS, holders=(PERSISTENCED,)), {"version": "595"}, "595", "open"),
    ],
)
def test_hosts_whose_driver_is_replaced(host, settings, asked, flavour):
    decision = decided(host, **settings)
    assert decision.replaces
    assert (decision.target.request, decision.target.flavour) == (asked, flavour)


@pytest.mark.parametrize(
    ("host", "chore", "packages"),
    [
        (gpus(OURS, nvswitches=4), "install libnvidia-nscq, nvidia-fabricmanager", True),
        (replace(OURS, nvlink5=True), "infiniband-diags, libnvidia-nscq, libnvsdm, nvidia-fabricmanager, nvlsm", True),
        (replace(OURS, modules={"6.1.0-1": V, "6.1.0-2": None}), "module for kernel 6.1.0-2", True),
        (replace(OURS, installed=Installed(PACKAGES, unfinished=frozenset({"libcuda1"}))), "interrupted", True),
        (replace(OURS, pinned="595.71.05"), "renew the pin", True),
        (replace(OURS, configured=False), "configuration", False),
        (replace(OURS, active=frozenset()), "start it", False),
        (gpus(OURS, state="broken", loaded=None), "start it", False),
    ],
)
def test_upkeep_keeps_the_version_and_needs_no_opt_in(host, chore, packages):
    decision = decided(replace(host, engines=("sglang-a.service",)))
    assert (decision.target.request, decision.replaces, decision.packages) == (V, False, packages)
    assert chore in decision.message


def test_fabric_manager_can_be_forced_either_way():
    assert FABRIC_MANAGER in decided(BARE, fabric_manager="always").target.units
    assert FABRIC_MANAGER not in decided(gpus(BARE, nvswitches=4), fabric_manager="never").target.units


@pytest.mark.parametrize(
    ("host", "settings", "codes"),
    [
        (gpus(OURS, state="hung"), {"version": "595"}, ["hung"]),
        (gpus(BARE, container=True), {}, ["container"]),
        (gpus(FOREIGN, container=True, loaded="550.54.15"), {}, ["container"]),
        (gpus(BARE, architectures=BLACKWELL), {"flavour": "proprietary"}, ["proprietary-blackwell"]),
        (BARE, {"flavour": "proprietary", "version": "620"}, ["no-proprietary"]),
        (replace(BARE, distribution=None), {}, ["unsupported-system"]),
        (replace(BARE, distribution=DISTRIBUTIONS["debian", "13"]), {"version": "580"}, ["no-branch"]),
        (gpus(BARE, unusable=True), {}, ["no-usable-gpu"]),
        (gpus(FOREIGN, state="broken"), {}, ["broken"]),
        (gpus(OURS, state="broken", loaded=None, secure_boot=True), {}, ["secure-boot"]),
        (replace(OURS, installed=Installed(PACKAGES, held=frozenset({"libcuda1"}))), {"version": "595"}, ["held"]),
        (
            replace(gpus(FOREIGN, secure_boot=True, holders=("python (pid 7)",)), runfile=True),
            {"version": "595"},
            ["secure-boot", "runfile", "in-use"],
        ),
    ],
)
def test_refusals(host, settings, codes):
    decision = decided(host, **settings)
    assert decision.target is None
    assert [error["code"] for error in decision.errors] == [f"driver-{code}" for code in codes]


def test_a_reboot_needs_the_opt_in_a_remote_connection_and_idle_gpus():
    willing, busy = Settings(reboot=True), replace(OURS, engines=("sglang-a.service",))
    assert reboot_obstacle(willing, OURS, local=False) is None
    assert "nvidia_driver_reboot" in reboot_obstacle(Settings(), OURS, local=False)
    assert "never rebooted" in reboot_obstacle(willing, OURS, local=True)
    assert "sglang-a.service" in reboot_obstacle(willing, busy, local=False)
    assert reboot_obstacle(replace(willing, allow_live_change=True), busy, local=False) is None


@pytest.mark.parametrize(
    ("system", "machine", "version", "packages"),
    [
        ("debian 12", "x86_64", "595", {"nvidia-fabricmanager", "libnvsdm"}),
        ("debian 12", "aarch64", "595", {"nvidia-fabricmanager"}),
        ("debian 12", "x86_64", "620", {"nvidia-fabricmanager-direct", "libnvidia-fmdrv1", "libnvsdm"}),
        ("rhel 9", "aarch64", "620", {"nvidia-fabricmanager-direct", "libnvidia-fmdrv"}),
    ],
)
def test_fabric_managers_packages_follow_the_branch_and_the_machine(system, machine, version, packages):
    distribution = identify(OsRelease(*system.split()), machine)
    target = decided(replace(BARE, distribution=distribution, nvlink5=True), version=version).target
    asked = {*target.versioned(distribution), *target.tools()} - {*distribution.required(int(version), "open")}
    assert asked == {*packages, "libnvidia-nscq", "nvlsm", "infiniband-diags"}
