import os
import re
import shutil
import socket

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.provision.preflight import checks, resources, system

from tools.checkout import ROOT

GB = 10**9


def card(index, **changes):
    return {
        "index": index,
        "uuid": f"GPU-{index}{index}",
        "name": "RTX PRO 6000",
        "address": f"0000:0{index}:00.0",
        "memory_total": 102 * GB,
        "memory_used": 0,
        "compute_capability": "12.0",
        "mig": False,
        "holders": [],
        **changes,
    }


def facts(*gpus, bus=None, driver="580.178.04", **changes):
    devices = [
        {"address": f"0000:0{slot}:00.0", "driver": None, "architecture": "blackwell"}
        for slot in range(len(gpus) if bus is None else bus)
    ]
    return {
        "state": "working",
        "problem": None,
        "gpus": list(gpus),
        "pci": devices,
        "container": False,
        "driver": {"loaded": driver, "installed": driver},
        **changes,
    }


def bare(count):
    return facts(bus=count, driver=None, state="no_driver", problem="No driver.")


def service(name="a", gpus=(0,), **changes):
    gpus = gpus if isinstance(gpus, str) else list(gpus)
    return {"name": name, "device": "cuda", "gpus": gpus, "state": "started", "engine": {}, "needs": {}, **changes}


def held(pid=70, unit="train.service"):
    return card(0, memory_used=GB, holders=[{"pid": pid, "process": "python", "unit": unit, "memory": GB}])


class Host:
    """A healthy host with two cards and 64 GB of memory available."""

    def __init__(self, root):
        self.root = root
        self.write("etc/os-release", 'ID=debian\nVERSION_ID="12"\n')
        self.write("proc/meminfo", f"MemTotal: {128 * GB // 1024} kB\nMemAvailable: {64 * GB // 1024} kB\n")
        self.write("run/systemd/system/x", "")
        self.write("dev/shm/x", "")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def __call__(self, *services, ignore=(), **request):
        """The findings as `level code`. Their messages are left in `text`."""
        found = checks.run({"root": self.root, "facts": facts(card(0), card(1)), "services": services, **request})
        found = checks.excuse(found, ignore)
        self.text = "\n".join(finding["message"] for finding in found)
        return [f"{finding['level']} {finding['code']}" for finding in found]


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "glibc", lambda: "2.36")
    return Host(tmp_path)


def test_a_healthy_host_has_no_findings(host):
    assert host(service(needs={"quantization": "nvfp4", "host_memory_gb": 60}), idle_gpus=[1]) == []


def test_every_problem_is_told_at_once(host):
    shutil.rmtree(host.root / "run")
    found = host(
        service(gpus=[0, 0, 5, 6], needs={"host_memory_gb": 99, "shared_memory_gb": 10**6}),
        service("b", [0]),
        facts=facts(held(), bus=2, driver="570.1"),
        disk={host.root / "new": 10**18},
    )
    errors = "no-systemd driver-too-old gpu-missing gpu-missing gpu-held gpu-twice gpu-shared memory shared-memory disk"
    assert found == [*(f"error {code}" for code in errors.split()), "warning gpu-unseen"]
    assert "python (pid 70, unit train.service, 1.0 GB)" in host.text


def test_cpu_and_stopped_services_need_no_gpu(host):
    stopped = service("b", state="stopped", needs={"host_memory_gb": 999})
    assert host(service(gpus=[], device="cpu"), stopped, facts=bare(0)) == []


def test_a_managed_driver_is_no_error_yet_but_the_bus_is_counted(host):
    assert host(service(), facts=bare(2)) == ["error gpu-no-driver"]
    assert host(service(), facts=bare(2), driver_managed=True) == ["info gpu-no-driver"]
    assert host(service(), facts=facts(card(0), driver="570.1"), driver_managed=True) == ["info driver-too-old"]
    services = service(gpus=[2]), service("b", "all", args={"tp-size": 8}), service("c", [1])
    found = host(*services, facts=bare(2), driver_managed=True)
    assert found == ["error gpu-missing", "error gpu-shared", "error gpu-count", "info gpu-no-driver"]


@pytest.mark.parametrize(("state", "level"), [("hung", "error"), ("no_gpu", "error"), ("broken", "warning")])
def test_what_the_drivers_role_cannot_mend_is_an_error(host, state, level):
    found = host(service(), facts=facts(state=state, problem="Why."), driver_managed=True)
    assert found == [f"{level} gpu-{state.replace('_', '-')}"]


def test_what_is_ours_counts_as_free(host):
    assert host(service(), facts=facts(held(unit="sglang-a.service")), own_units=["sglang-a"]) == []
    assert host(service(), facts=facts(held(unit="sglang-ab.service")), own_units=["sglang-a"]) == ["error gpu-held"]
    host.write("proc/70/status", "PPid:\t60\n")
    assert host(service(), facts=facts(held()), own_pids=[60]) == []


def test_pins_decide_which_card_is_judged(host):
    assert host(service(), facts=facts(held(), card(1)), gpu_pins={"0": "GPU-11"}) == []
    assert host(service(), service("b", ["GPU-00"])) == ["error gpu-shared"]


def test_a_card_has_several_services_only_within_their_shares(host):
    assert host(service(gpu_share=0.6), service("b", ["GPU-00"], gpu_share=0.4)) == []
    for other in (service("b", ["GPU-00"], gpu_share=0.5), service("b", ["GPU-00"])):
        assert host(service(gpu_share=0.6), other) == ["error gpu-shared"]
    assert host(service(gpu_share=0.3, needs={"gpu_memory_gb": 40})) == ["error gpu-memory"]


def test_an_idle_card_is_empty_and_nobodys(host):
    assert host(service(), idle_gpus=[0]) == ["error gpu-shared"]
    assert host(facts=facts(held()), idle_gpus=[0]) == ["error gpu-held"]


@pytest.mark.parametrize(
    ("gpu", "needs", "expected"),
    [
        ({"mig": True}, {}, "error gpu-mig"),
        ({"memory_used": 40 * GB}, {}, "error gpu-stuck"),
        ({"compute_capability": "7.0"}, {}, "error gpu-capability"),
        ({"compute_capability": "9.0"}, {"compute_capability": "10.0"}, "error gpu-capability"),
        ({"compute_capability": "7.5"}, {"quantization": "fp8"}, "error gpu-quantization"),
        ({"compute_capability": "8.0"}, {"quantization": "fp8"}, "warning gpu-quantization"),
        ({"compute_capability": "9.0"}, {"quantization": "modelopt_fp4"}, "warning gpu-quantization"),
        (
            {"compute_capability": "9.0"},
            {"quantization": "nvfp4", "compute_capability": "10.0"},
            "error gpu-quantization",
        ),
        ({"memory_total": 48 * GB}, {"gpu_memory_gb": 80}, "error gpu-memory"),
    ],
)
def test_a_card_that_does_not_suit(host, gpu, needs, expected):
    assert host(service(needs=needs), facts=facts(card(0, **gpu))) == [expected]


DESKTOP = {"pid": 9, "process": "kwin_wayland", "unit": "session-2.scope", "memory": GB // 4}


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ({"memory_used": GB // 4, "holders": [DESKTOP], "utilization": 99}, []),
        ({"memory_used": 2 * GB}, ["warning gpu-desktop"]),
        ({"memory_used": 3 * GB, "memory_total": 8 * GB}, ["error gpu-stuck"]),
        ({"utilization": 100}, ["warning gpu-load"]),
        ({"utilization": 93}, ["warning gpu-load"]),
        ({"utilization": None}, []),
    ],
)
def test_a_workstations_card_may_serve_or_be_the_spare(host, gpu, expected):
    assert host(service(), facts=facts(card(0, **gpu))) == expected
    assert host(idle_gpus=[0], facts=facts(card(0, **gpu))) == expected


def test_a_desktop_beside_our_own_release_is_no_stranger(host):
    gpu = held(unit="sglang-a.service")
    gpu.update(holders=[*gpu["holders"], DESKTOP], memory_used=90 * GB)
    assert host(service(), facts=facts(gpu), own_units=["sglang-a"]) == []
    assert host(service(), facts=facts(gpu)) == ["error gpu-held"] and "kwin" not in host.text


def test_memory_that_is_not_the_cards_own_or_not_known_is_said(host):
    assert host(service(cache={}), facts=facts(card(0, unified=True))) == ["warning gpu-unified"]
    assert "cache: false" in host.text
    assert host(service(), facts=facts(card(0, memory_total=0))) == ["warning gpu-unreadable"]


def test_each_guess_names_its_override_and_a_fact_has_none(host):
    needs = {"host_memory_gb": 99, "shared_memory_gb": 10**6, "gpu_memory_gb": 200, "compute_capability": "13.0"}
    asked = {"facts": facts(held(), driver="570.1"), "disk": {host.root / "new": 10**18}}
    host(service(gpus=[0, 5], needs=needs), **asked)
    named = re.findall(r"add (\S+) to preflight_ignore", host.text)
    found = host(service(gpus=[0, 5], needs=needs), **asked, ignore=named)
    assert sorted(found) == ["error gpu-missing", *sorted(f"warning {code}" for code in named)] and len(named) == 7
    assert host(service(gpus=[5]), ignore=["gpu-missing"]) == ["error gpu-missing"]


def test_the_variable_takes_exactly_the_guesses():
    spec = yaml.safe_load((ROOT / "roles/preflight/meta/argument_specs.yml").read_text())
    assert set(spec["argument_specs"]["main"]["options"]["preflight_ignore"]["choices"]) == set(checks.GUESSES)


def test_ranks_are_counted_for_this_host(host):
    assert host(service(gpus="all", args={"tp-size": 4})) == ["error gpu-count"]
    assert host(service(gpus="all", args={"tp-size": 4}, cluster={"hosts": ["x", "y"]})) == []
    assert host(service(gpus="all", args={"tp-size": 2, "dp-size": 2, "enable-dp-attention": True})) == []


def test_memory_counts_the_cache_its_reserve_and_what_will_be_freed(host):
    cached = service(needs={"host_memory_gb": 20}, cache={"host_memory_gb": 40})
    assert host(cached) == ["error memory"]
    assert "70.7 GB" in host.text
    assert host(cached, freed_memory=7 * GB) == []
    host.write("proc/70/cgroup", "0::/system.slice/sglang-a.service")
    host.write("proc/70/status", f"RssAnon: {4 * GB // 1024} kB\n")
    assert host(cached, own_units=["sglang-a.service"], freed_memory=4 * GB) == ["error memory"]  # not counted twice
    host.write("proc/70/status", f"RssAnon: {7 * GB // 1024} kB\n")
    assert host(cached, own_units=["sglang-a.service"]) == []
    host.write("sys/fs/cgroup/memory.max", str(32 * GB))
    assert host(cached, freed_memory=99 * GB) == ["error memory"]


def test_folders_on_one_disk_share_it(host, monkeypatch):
    monkeypatch.setattr(resources, "_space", lambda folder: (100 * GB, 10 * GB))
    assert host(disk={host.root / "a/b": 6 * GB}) == []
    assert host(disk={host.root / "a/b": 6 * GB, str(host.root / "etc"): 6 * GB}) == ["error disk"]
    assert "Free 2.0 GB" in host.text
    assert host(disk={host.root / "etc/os-release/x": 1}) == ["error disk-path"]


def test_a_port_in_use_names_its_holder(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        ports = [server.getsockname()]
        assert host(ports=ports) == ["error port-in-use"]
        assert f"(pid {os.getpid()}" in host.text
        assert host(ports=ports, own_pids=[os.getpid()]) == []
    assert host(ports=ports) == []
    assert host(ports=[("127.0.0.1", 70000)]) == ["error port-address"]


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ('ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"', []),
        ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=22.04", []),
        ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=26.04", ["warning distribution"]),
        ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=20.04", ["error distribution"]),
        ("ID=rhel\nID_LIKE=fedora\nVERSION_ID=8.10", ["error distribution"]),
        ("ID=alpine\nVERSION_ID=3.20", ["error distribution"]),
    ],
)
def test_distributions(host, release, expected):
    host.write("etc/os-release", release)
    assert host(service()) == expected


def test_only_wheels_need_a_new_glibc(host, monkeypatch):
    monkeypatch.setattr(system, "glibc", lambda: "2.31")
    assert host(service(engine={"image": "x"})) == []
    monkeypatch.setattr(system.platform, "machine", lambda: "ppc64le")
    assert host(service()) == ["error architecture", "error glibc"]


@pytest.mark.parametrize("folder", ["etc/systemd/system", "usr/lib/systemd/system", "run/systemd/generator"])
def test_a_service_named_like_an_existing_unit(host, folder):
    (host.root / "run/systemd/system/sglang-a.service").symlink_to("/etc/systemd/system/sglang-a-12345678.service")
    assert host(service()) == []
    host.write(f"{folder}/sglang-a.service", "[Service]\n")
    assert host(service()) == ["error unit-name"] and f"{folder}/sglang-a.service" in host.text
    assert host(service(), known_services=["a"]) == host(service(), adopted_units=["sglang-a"]) == ["warning unit-name"]
    assert host(service("b")) == []


def test_a_container_has_what_its_limit_leaves_and_its_page_cache(host):
    host.write("sys/fs/cgroup/memory.max", str(50 * GB))
    host.write("sys/fs/cgroup/memory.current", str(45 * GB))
    host.write("sys/fs/cgroup/memory.stat", f"anon {20 * GB}\ninactive_file {25 * GB}\n")
    assert host(service(needs={"host_memory_gb": 30})) == []
    assert host(service(needs={"host_memory_gb": 31})) == ["error memory"]
