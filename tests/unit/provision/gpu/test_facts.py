import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system import processes
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu import pci, smi, system
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu.facts import gather

from tests.doubles.gpu.toolkit import install_toolkit

OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build\nGCC version:  16.2.0\n"
PROPRIETARY = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.178.04  Tue Sep 23 10:11:16 UTC 2025\n"
UNREACHABLE = [9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."]
MISMATCH = [18, "Failed to initialize NVML: Driver/library version mismatch"]
EMPTY = [6, "No devices were found"]


def plug(rig, slot=1, device="0x2bb1", kind="0x030200", driver=None, vendor="0x10de"):
    folder = f"sys/bus/pci/devices/0000:{slot:02x}:00.0"
    for name, value in (("vendor", vendor), ("device", device), ("class", kind)):
        rig.write(f"{folder}/{name}", value + "\n")
    if driver:
        (rig.root / folder / "driver").symlink_to(f"../../drivers/{driver}")


def machine(rig, failure, loaded=None, module=None, library=None, secure=False, blacklist=False, **card):
    rig.install(1)
    rig.switch(failure=failure)
    plug(rig, **card)
    script = f"echo 'version:        {module}'; echo 'license:        Dual MIT/GPL'" if module else "exit 1"
    rig.write("usr/bin/modinfo", f"#!/bin/sh\n{script}\n", 0o755)
    if loaded:
        rig.write("proc/driver/nvidia/version", loaded)
    if library:
        rig.write(f"usr/lib64/libcuda.so.{library}", "")
        (rig.root / "usr/lib64/libcuda.so.1").symlink_to(f"libcuda.so.{library}")
    rig.write(system.SECURE_BOOT, bytes([6, 0, 0, 0, secure]))
    rig.write("etc/modprobe.d/any.conf", "blacklist nouveau\n" if blacklist else "# blacklist nouveau\n")


def test_a_host_with_no_driver_still_has_its_bus_read(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.root))
    assert gather(root=rig.root)["state"] == "no_gpu"
    plug(rig, 1, driver="nouveau")
    plug(rig, 2, "0x22e8", "0x040300")  # the card's audio function
    plug(rig, 3, "0x22a3", "0x068000")
    plug(rig, 4, "0x2000", "0x030000", vendor="0x1a03")
    facts = gather(root=rig.root)
    assert (facts["state"], facts["nvswitches"], facts["gpus"]) == ("no_driver", 1, [])
    assert facts["pci"] == [
        {"address": "0000:01:00.0", "device_id": "0x2bb1", "driver": "nouveau", "architecture": "blackwell"}
    ]


@pytest.mark.parametrize(
    ("failure", "host", "verdict", "words"),
    [
        (
            MISMATCH,
            {"loaded": OPEN, "module": "595.71.05"},
            "reboot_pending version_mismatch",
            "595.71.05 is installed",
        ),
        (None, {"loaded": OPEN, "module": "595.71.05"}, "reboot_pending version_mismatch", "580.178.04 is loaded"),
        (MISMATCH, {}, "reboot_pending version_mismatch", "version mismatch"),
        (MISMATCH, {"loaded": OPEN, "module": "580.178.04", "library": "595.71.05"}, "broken mixed_versions", "one"),
        (EMPTY, {"loaded": PROPRIETARY}, "broken proprietary_on_blackwell", "open modules"),
        (EMPTY, {"loaded": PROPRIETARY, "device": "0x2330"}, "broken no_devices", "journalctl"),
        (EMPTY, {"loaded": OPEN, "device": "0x1db4"}, "broken no_usable_gpu", "Turing"),
        (UNREACHABLE, {"library": "580.178.04"}, "broken no_module", "headers"),
        (UNREACHABLE, {"module": "580.178.04", "secure": True}, "broken secure_boot", "mokutil"),
        (UNREACHABLE, {"module": "580.178.04", "driver": "nouveau"}, "broken nouveau", "Blacklist"),
        (
            UNREACHABLE,
            {"module": "580.178.04", "driver": "nouveau", "blacklist": True},
            "reboot_pending nouveau",
            "boot",
        ),
        (UNREACHABLE, {"module": "580.178.04"}, "broken not_loaded", "modprobe"),
        ([0, "<html>"], {"loaded": OPEN}, "broken no_devices", "<html>"),
    ],
)
def test_a_broken_driver_says_which_way(rig, failure, host, verdict, words):
    machine(rig, failure, **host)
    facts = gather(root=rig.root)
    assert f"{facts['state']} {facts['reason']}" == verdict
    assert words in facts["problem"]


@pytest.mark.parametrize(
    ("switches", "reason", "words"),
    [
        ({"init_status": 802}, "fabric_manager", "nvidia-fabricmanager"),
        ({"init_status": 803}, "version_mismatch", "Reboot"),
        ({"init_status": 999}, "cuda_error", "cuInit failed with CUDA_ERROR_UNKNOWN"),
        ({"allocation_status": 2}, "cuda_error", "cuMemAlloc_v2 failed on GPU 0 with CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_working_means_that_cuda_works(rig, switches, reason, words):
    rig.install(1)
    rig.switch(**switches)
    facts = gather(root=rig.root)
    assert facts["reason"] == reason
    assert words in facts["problem"]


def test_only_the_probe_needs_libcuda(rig):
    rig.install(1)
    rig.write("usr/lib/libcuda.so.1", "not a library")
    assert gather(probe=False, root=rig.root)["state"] == "working"
    assert gather(root=rig.root)["reason"] == "no_libcuda"


@pytest.mark.parametrize("switches", [{"hung": True}, {"init_status": -1}])
def test_a_hung_gpu_does_not_hang_us(rig, switches):
    rig.install(1)
    rig.switch(**switches)
    facts = gather(timeout=0.3, root=rig.root)
    assert facts["state"] == "hung"
    assert "Reboot" in facts["problem"]


def test_the_probe_leaves_a_card_in_use_alone(rig, monkeypatch):
    uuids = rig.install(3, "h100")
    rig.switch(mig=[2])
    pid = rig.hold(uuids[0]).pid
    rig.write(f"proc/{pid}/cgroup", "0::/system.slice/train.service\n")
    gpus = gather(root=rig.root)["gpus"]
    assert [(gpu["allocation"], gpu["mig"]) for gpu in gpus] == [
        ("skipped", False),
        ("passed", False),
        ("skipped", True),
    ]
    assert gpus[0]["holders"] == [{"pid": pid, "process": "cat", "unit": "train.service", "memory": 1542 * 2**20}]
    assert {(gpu["link"], gpu["bandwidth"]) for gpu in gpus} == {("nvlink", 3_352_320_000_000)}


def test_one_lost_card_does_not_hide_the_others(rig):
    good = "0, GPU-a, NVIDIA H200, 00000000:00:06.0, 143771, 1, 9.0, 580.178.04, [N/A], 0"
    rig.install(1)
    rig.switch(failure=[15, f"Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error\n{good}"])
    facts = gather(root=rig.root)
    assert (facts["state"], facts["reason"]) == ("broken", "gpu_lost")
    assert [gpu["uuid"] for gpu in facts["gpus"]] == ["GPU-a"]


def test_cells_that_are_not_numbers():
    row = "0, GPU-a, NVIDIA GB10, 0000000F:01:00.0, [N/A], [N/A], 12.1, 580.95.05, [N/A], "
    (card,), _, complaint = smi.parse_cards(f"{row}0\nWARNING: infoROM is corrupted at gpu 0000:01:00.0")
    assert (card["memory_total"], card["address"], complaint) == (0, "000f:01:00.0", None)
    assert smi.parse_cards(f"{row}[GPU requires reset]").gpus[0]["fault"] == "GPU requires reset"


@pytest.mark.parametrize(
    ("cells", "status", "state"),
    [
        ("20475, 1, 8.9, 580.178.04, [N/A], [Unknown Error]", 0, "working"),
        ("20475, ERR!, 8.9, 580.178.04, [Unknown Error], ERR!", 0, "working"),
        ("20475, 1, 8.9, 580.178.04, [N/A], 0\nWARNING: infoROM is corrupted at gpu 0000:01:00.0", 14, "working"),
        ("[Unknown Error], [Unknown Error], 8.9, 580.178.04, [N/A], 0", 0, "broken"),
    ],
)
def test_a_sensor_that_cannot_be_read_is_no_broken_card(rig, cells, status, state):
    rig.install(1)
    rig.switch(failure=[status, f"0, GPU-a, NVIDIA RTX 4000, 00000000:01:00.0, {cells}"])
    assert gather(probe=False, root=rig.root)["state"] == state


def test_unified_memory_is_the_hosts(rig):
    rig.install(1)
    rig.switch(failure=[0, "0, GPU-a, NVIDIA GB10, 0000000F:01:00.0, [N/A], [N/A], 12.1, 580.178.04, [N/A], 0"])
    (rig.root / "proc").mkdir(exist_ok=True)
    (rig.root / "proc/meminfo").write_text("MemTotal: 125000000 kB\n")
    (card,) = gather(probe=False, root=rig.root)["gpus"]
    assert (card["unified"], card["memory_total"]) == (True, 128 * 10**9)


def test_persistence_mode_is_known_only_where_it_is_reported(rig):
    rig.install(1)
    assert smi.persistent(20) == set()
    rig.switch(failure=[0, "GPU-a, Enabled\nGPU-b, Disabled\nGPU-c, [N/A]"])
    assert smi.persistent(20) == {"GPU-a"}


def test_a_holders_arguments_are_not_repeated(tmp_path):
    holders = smi.parse_holders("GPU-a, 7, 10, /bin/serve --api-key s3,cret", tmp_path)
    assert holders["GPU-a"][0]["process"] == "serve"


@pytest.mark.parametrize(
    ("cgroup", "unit"),
    [
        ("0::/system.slice/sglang-a.service/libpod-payload-1f", "sglang-a.service"),
        ("0::/user.slice/user-1.slice/user@1.service/app.slice/job.service", "job.service"),
        ("5:memory:/outer.service\n1:name=systemd:/system.slice/docker-1f.scope\n0::/", "docker-1f.scope"),
        ("0::/", None),
    ],
)
def test_the_unit_of_a_process(rig, cgroup, unit):
    rig.write("proc/7/cgroup", cgroup)
    assert processes.unit_of(7, rig.root) == unit


def test_architectures_of_known_cards():
    cards = {0x15F8: "pascal", 0x1DB4: "volta", 0x1EB8: "turing", 0x20B2: "ampere", 0x2184: "turing", 0x2335: "hopper"}
    cards |= {0x2684: "ada", 0x2901: "blackwell", 0x2BB5: "blackwell", 0x3182: "blackwell"}
    assert {device: pci.architecture(device) for device in cards} == cards


def test_each_toolkit_is_listed_once(rig):
    homes = [install_toolkit(rig.root, version) for version in ("12.8", "13.0")]
    (rig.root / "usr/local/cuda").symlink_to(homes[0])
    (rig.root / "usr/local/cuda-11.8").mkdir()
    assert system.toolkits(rig.root) == [{"version": home.name[5:], "home": str(home)} for home in homes]
