from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import launch

WHEEL = {"kind": "wheel", "python": "/b/env/bin/python", "command": ["/b/env/bin/sglang", "serve"]}
IMAGE = {
    "kind": "image",
    "image": "docker.io/a/b@sha256:00",
    "runtime": "docker",
    "runtime_path": "/usr/bin/docker",
    "python": "python3",
    "command": ["/usr/bin/sglang", "serve"],
    "overlay": {},
}


def start(record, env=None, gpus=("GPU-b", "GPU-a"), model="/model"):
    mounts = {"ro": [model], "rw": ["/kv"]}
    return launch.launch(record, "sglang-a.service", ["--port", "1"], env or {}, gpus, mounts, "/cuda", "/jit")


def test_an_environment_finds_its_tools_and_writes_only_to_its_cache():
    process = start(WHEEL, {"HF_HUB_OFFLINE": "0", "CUDA_VISIBLE_DEVICES": "7"})
    env = process["env"]
    assert process["argv"] == ["/b/env/bin/sglang", "serve", "--port", "1"]
    assert env["PATH"].startswith("/b/env/bin:/cuda/bin:")
    assert (env["CUDA_HOME"], env["CUDA_VISIBLE_DEVICES"], env["HF_HUB_OFFLINE"]) == ("/cuda", "GPU-b,GPU-a", "0")
    assert all(env[name].startswith("/jit") for name in ("HOME", *launch.CACHES))
    assert not process["as_root"]


def test_a_service_without_gpus_sees_none():
    assert start(WHEEL, gpus=[])["env"]["CUDA_VISIBLE_DEVICES"] == ""
    assert not any("--device" in word for word in start(IMAGE, gpus=[])["argv"])


def test_a_container_gets_gpus_by_uuid_and_values_by_name():
    process = start(IMAGE, {"TOKEN": "hunter2"})
    argv = process["argv"]
    assert argv[-5:] == ["--entrypoint=/usr/bin/sglang", IMAGE["image"], "serve", "--port", "1"]
    assert {"--device=nvidia.com/gpu=GPU-a", "--env=TOKEN", "--env=MAX_JOBS", "--pull=never"} <= set(argv)
    assert "--mount=type=bind,source=/model,target=/model,readonly" in argv
    assert "--mount=type=bind,source=/kv,target=/kv" in argv
    assert "hunter2" not in " ".join(argv)
    assert process["env"]["TOKEN"] == "hunter2"
    assert process["stop_post"] == ["/usr/bin/docker", "rm", "--force", "sglang-a"]


def test_a_containers_engine_has_the_service_account_and_no_capability(monkeypatch):
    monkeypatch.setattr(launch.accounts, "find", {"sglang": SimpleNamespace(pw_uid=901, pw_gid=902)}.get)
    process = start(IMAGE)
    assert {"--user=901:902", "--cap-drop=ALL", "--env=HOME=/jit"} <= set(process["argv"])
    assert "HOME" not in process["env"]  # the runtime is root, and would read its settings from there
    assert process["start_pre"][-3:] == ["901:902", "/jit", "/kv"]


def test_a_path_cannot_add_mount_options():
    with pytest.raises(HearthError, match="no comma"):
        start(IMAGE, model="/a,target=/etc")


@pytest.mark.parametrize(("gib", "cores", "jobs"), [(3, 64, 1), (61, 32, 7), (1000, 16, 16)])
def test_jobs_are_bounded_by_free_memory_and_cores(tmp_path, monkeypatch, gib, cores, jobs):
    (tmp_path / "meminfo").write_text(f"MemTotal: 9999999999 kB\nMemAvailable:   {gib * 2**20} kB\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(cores))
    assert launch.max_jobs(tmp_path / "meminfo") == jobs


def test_podman_is_spared_its_task_limit_and_apparmors_stacking(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "CRUN_PROFILE", tmp_path / "crun")
    podman, option = {**IMAGE, "runtime": "podman"}, "--security-opt=no-new-privileges"
    assert {option, "--pids-limit=-1"} <= set(start(podman)["argv"])
    (tmp_path / "crun").touch()
    assert option not in start(podman)["argv"]
    assert option in start(IMAGE)["argv"]
