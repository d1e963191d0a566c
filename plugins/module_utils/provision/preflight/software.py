"""Whether what the run has yet to install can work on this system: CUDA, nginx, a Python, a container runtime."""

from __future__ import annotations

import os
import platform
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...base.system.os_release import os_release
from ...model.findings import error, info, warning
from ...model.specs import EngineSpec, Finding, ServiceSpec
from ..build import cdi
from ..cuda import api as cuda
from ..driver.distributions import identify
from ..router import packages as nginx
from .request import Request

# What folders outside the system's own are labelled as. systemd may neither run nor read what is in them.
FOREIGN_LABELS = re.compile(rb":(default|unlabeled|root|mnt|nfs|home_root|admin_home|user_home(_dir)?)_t:")


def check(request: Request) -> Iterator[Finding]:
    if request.installs_cuda:
        yield from cuda.check(request.layout, request.settings["cuda"], request.root)
    no_njs = "router" in request.settings and nginx.obstacle(request.settings["router"]["nginx_repository"])
    if no_njs:
        yield error("router-packages", no_njs)
    if request.started:
        yield from _selinux(request)
    for service in request.started:
        engine, builds = service.get("engine", {}), service["name"] in request.unbuilt
        if "image" in engine:
            found = [*_container(request, service, builds)]
        else:
            found = [*(_python(request, engine) if builds else ()), *_cubins(request, service)]
        for each in found:
            each["message"] = f"{service['name']}: {each['message']}"
            yield each


def _container(request: Request, service: ServiceSpec, builds: bool) -> Iterator[Finding]:
    runtime, release = service["engine"].get("runtime") or "podman", os_release(request.root)
    on_gpus = service["device"] == "cuda" or (builds and cdi.NVIDIA_DEVICE.exists())
    if not shutil.which(runtime):
        if runtime == "docker":
            yield error("container-runtime", "This host has no Docker. Install it, or use `runtime: podman`.")
        elif on_gpus and (release.name, release.version) == ("ubuntu", "22.04"):
            yield error(
                "podman-old",
                "Ubuntu 22.04's Podman, 3.4, cannot hand GPUs to a container. Give the engine a `version` in place of "
                "its image, or install Podman 4.1 or Docker 25 or later.",
            )
    elif on_gpus:
        obstacle = cdi.obstacle(runtime)
        if obstacle:
            yield error("container-runtime", obstacle)
        for spec in [] if builds else cdi.unreadable(runtime):  # a build mends it
            yield warning(
                "container-cdi",
                f"This {runtime} cannot read {spec}. Add {cdi.FLAGS}={cdi.NO_GIDS} to {cdi.REFRESH_SETTINGS}, and "
                f"write it again with `nvidia-ctk cdi generate --feature-flag {cdi.NO_GIDS} --output={spec}`.",
            )
    adds_repository = on_gpus and builds and request.settings["nvidia_driver"]["manage"]
    if adds_repository and not shutil.which("nvidia-ctk") and not identify(release, platform.machine()):
        yield error("container-toolkit", "NVIDIA has no repository that we know for this system. Install nvidia-ctk.")


def _python(request: Request, engine: EngineSpec) -> Iterator[Finding]:
    """A shipped lock says in its first line what its hashes are for."""
    from ..build import resolve, uv

    scope = re.match(r"#.* on Linux (\w+) with Python (3\.\d+(?: or 3\.\d+)*):", engine.get("lock") or "")
    if not scope:
        return
    machine, minors, asked = scope[1], scope[2].split(" or "), engine.get("python") or ""
    if machine != platform.machine():
        yield error(
            "lock", f"The engine's lock is for {machine}. Set `engine.lock: false`, or give a lock of your own."
        )
    if asked.startswith("/"):
        asked = (resolve.minor_of(Path(asked)) if os.access(asked, os.X_OK) else None) or "missing"
    elif not any(map(resolve.host_python, [asked] if asked else minors)):
        settings, minor = request.settings.get("sglang_build", {}), asked or resolve.BEST_PYTHON
        fetched = any(request.layout.opt.glob(f"uv/python/cpython-{minor}.*"))
        mirrored = "UV_PYTHON_INSTALL_MIRROR" in {**os.environ, **uv.uv_env(request.layout, settings)}
        if not fetched and not mirrored and "rhel" not in os_release(request.root).family:
            closed = uv.index_url(settings) is None
            yield (error if closed else info)(
                "python",
                f"This host has no Python {asked or scope[2]}, so uv must download {minor}, which is not on a package "
                "index. On a closed network, install it and give its path as `engine.python`, or set "
                "UV_PYTHON_INSTALL_MIRROR in sglang_build_environment.",
            )
    if asked and asked not in minors:
        yield error("lock", f"The engine's lock is for Python {scope[2]}, and engine.python is {asked}. Change one.")


def _cubins(request: Request, service: ServiceSpec) -> Iterator[Finding]:
    engine = service.get("engine", {})
    packages = "\n".join([engine.get("lock") or "", *engine.get("packages", [])]).replace("_", "-")
    provided = "flashinfer-cubin" in packages or any("FLASHINFER_CUBIN" in name for name in service.get("env", {}))
    datacentre_blackwell = any(str(gpu.get("compute_capability")).startswith("10.") for gpu in request.facts["gpus"])
    if service.get("device") == "cuda" and datacentre_blackwell and "flashinfer-python==" in packages and not provided:
        yield warning(
            "flashinfer-cubin",
            "On these cards FlashInfer downloads kernels from NVIDIA as it serves, which fails on a closed network. "
            "docs/reference/builds.md says how to install them with the engine.",
        )


def _selinux(request: Request) -> Iterator[Finding]:
    enforce = request.root / "sys/fs/selinux/enforce"
    if not enforce.exists() or enforce.read_text().strip() != "1":
        return
    for folder, like in ((request.layout.opt, "/opt"), (request.layout.state, "/var/lib")):
        nearest = next((path for path in (folder, *folder.parents) if path.exists()), folder)
        try:
            label = os.getxattr(nearest, "security.selinux")
        except OSError:
            continue
        if FOREIGN_LABELS.search(label):
            yield error(
                "selinux",
                f"SELinux is enforcing, and would deny systemd a release's programs and environment file in {folder}. "
                f"Label it: `mkdir -p {folder}; semanage fcontext -a -e {like} {folder}; restorecon -R {folder}`.",
            )
