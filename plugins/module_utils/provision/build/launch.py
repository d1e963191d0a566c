"""The complete process that serves from a build."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from ...base.errors import HearthError
from ...base.layout import SERVICE_USER
from ...base.system import accounts
from ...base.system.processes import sizes
from ...sglang import startup

BYTES_PER_JOB = 8 * 2**30  # what one nvcc job on FP4 kernels can take
CRUN_PROFILE = Path("/etc/apparmor.d/crun")
SET_AT_START = ("MAX_JOBS", "GLOO_SOCKET_IFNAME", *startup.SET_AT_START)
NOBODY = 65534
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "HF_HOME": "huggingface",
    **startup.KERNEL_CACHES,
    "FLASHINFER_WORKSPACE_BASE": "sglang",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "TILELANG_CACHE_DIR": "tilelang",
    "TVM_FFI_CACHE_DIR": "tvm-ffi",
    "CUDA_CACHE_PATH": "nv",
}


class Launch(TypedDict):
    argv: list[str]
    env: dict[str, str]
    as_root: bool  # a container's runtime is; its engine is not
    start_pre: list[str] | None
    stop_post: list[str] | None  # clears up after `argv`, however it ended
    python: list[str]  # runs the build's interpreter, with the same GPUs and under the same `env`


def max_jobs(meminfo: Path = Path("/proc/meminfo")) -> int:
    """How many compiler jobs fit in the memory that is free now."""
    fitting = sizes(meminfo).get("MemAvailable", 0) // BYTES_PER_JOB
    return max(1, min(fitting, len(os.sched_getaffinity(0))))


def cuda_runtime(record: Mapping[str, Any], cuda_home: str | None) -> str | None:
    """The copy that PyTorch brought, or else the toolkit's.

    SGLang preloads its memory saver, which needs this one before PyTorch has loaded it, and cannot find it.
    It is preloaded too: a whole folder in LD_LIBRARY_PATH could mix two versions of cuBLAS.
    """
    brought = Path(record["python"]).parents[1].glob("lib/python*/site-packages/nvidia/*/lib/libcudart.so.*")
    found = list(brought) or (list(Path(cuda_home).glob("lib*/libcudart.so.*")) if cuda_home else [])
    return str(max(found, key=lambda path: path.name)) if found else None


def launch(
    record: Mapping[str, Any],
    name: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    gpus: Sequence[str],
    mounts: Mapping[str, Sequence[str]],
    cuda_home: str | None,
    cache_dir: str,
) -> Launch:
    """What a unit called `name` runs in the foreground. `env` wins over our defaults, but cannot choose other GPUs."""
    defaults = {"PYTHONUNBUFFERED": "1", **OFFLINE, **{key: f"{cache_dir}/{sub}" for key, sub in CACHES.items()}}
    if record["kind"] == "image":
        writable = [cache_dir, *mounts.get("rw", ())]
        return _container(record, name, argv, {**defaults, **env}, gpus, mounts.get("ro", ()), writable)
    folders = [os.path.dirname(record["python"]), *([f"{cuda_home}/bin"] if cuda_home else []), SYSTEM_PATH]
    defaults.update({"HOME": cache_dir, "PATH": ":".join(folders)}, **({"CUDA_HOME": cuda_home} if cuda_home else {}))
    return {
        "argv": [*record["command"], *argv],
        "env": {**defaults, **env, "CUDA_VISIBLE_DEVICES": ",".join(gpus)},
        "as_root": False,
        "start_pre": None,
        "stop_post": None,
        "python": [record["python"]],
    }


def _owner() -> str:
    """The service account, by number. The role sglang_build can check an image before there is one."""
    account = accounts.find(SERVICE_USER)
    return f"{account.pw_uid}:{account.pw_gid}" if account else f"{NOBODY}:{NOBODY}"


def container_options(runtime: str, home: str, gpus: bool) -> list[str]:
    """Every container of ours has no privileges, is thrown away, pulls nothing and logs only through its client."""
    options = ["run", "--rm", "--pull=never", "--log-driver=none", "--security-opt=label=disable"]
    options += [f"--user={_owner()}", "--cap-drop=ALL", f"--env=HOME={home}", f"--env=USER={SERVICE_USER}"]
    options += [f"--group-add={group}" for group in accounts.group_ids("video", "render")] if gpus else []
    # Where AppArmor has a profile for crun, this option keeps it stacked on the container, which loses its sockets.
    if runtime != "podman" or not CRUN_PROFILE.exists():
        options.append("--security-opt=no-new-privileges")
    return [*options, "--http-proxy=false"] if runtime == "podman" else options


def bind(source: str, target: str, writable: bool = False) -> str:
    if re.search(r'[,"\n]', source + target):
        raise HearthError(f"A container cannot mount {source!r}. Use a path with no comma or quote.")
    return f"--mount=type=bind,source={source},target={target}{'' if writable else ',readonly'}"


def _container(
    record: Mapping[str, Any],
    name: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    gpus: Sequence[str],
    readable: Sequence[str],
    writable: Sequence[str],
) -> Launch:
    program, container = record["runtime_path"], re.sub(r"[^\w.-]", "_", name.removesuffix(".service"))
    env = {key: value for key, value in env.items() if key != "CUDA_VISIBLE_DEVICES"}
    common = [program, *container_options(record["runtime"], writable[0], bool(gpus)), "--network=host", "--ipc=host"]
    common.append("--pids-limit=-1")  # Podman allows 2,048 tasks, and every rank has hundreds of threads
    if gpus:
        common += ["--ulimit=memlock=-1:-1", *(f"--device=nvidia.com/gpu={uuid}" for uuid in gpus)]
        env = {**env, "CUDA_VISIBLE_DEVICES": ",".join(gpus)}  # keeps the order of the ranks
    common += [bind(path, path, path in writable) for path in sorted({*readable, *writable})]
    common += [bind(source, target) for source, target in record["overlay"].items()]
    common += [f"--env={key}" for key in sorted({*env, *SET_AT_START})]  # by name: the client's own value, if any
    podman = record["runtime"] == "podman"
    own = [f"--name={container}", *(["--replace", "--cgroups=no-conmon"] if podman else [])]
    command = record["command"]
    return {
        "argv": [*common, *own, f"--entrypoint={command[0]}", record["image"], *command[1:], *argv],
        "env": dict(env),
        "as_root": True,
        # A release that a rollback brings back may run its engine as root, in the same caches.
        "start_pre": ["/bin/chown", "--recursive", "--no-dereference", "--from=0", _owner(), *sorted(set(writable))],
        "stop_post": [program, "rm", "--force", *(["--ignore", "--time=0"] if podman else []), container],
        "python": [*common, "--interactive", f"--entrypoint={record['python']}", record["image"]],
    }
