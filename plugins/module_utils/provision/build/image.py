"""Builds that are a container image. Patched files are kept beside the record and mounted over the image's own."""

from __future__ import annotations

import base64
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import write_atomic
from ...base.progress import Progress
from ...model.specs import EngineSpec
from . import cdi, patching, registry, store, system, web
from .identity import split_image
from .launch import bind, container_options
from .probe import VARIABLES, Probe
from .uv import LONGEST, complaint

STORAGE = {"podman": "/var/lib/containers/storage", "docker": "/var/lib/docker"}
# It makes no context, so it takes no memory from a card that is serving.
SEES_GPUS = """
import ctypes, os, sys
del os.environ["CUDA_VISIBLE_DEVICES"]
status = ctypes.CDLL("libcuda.so.1").cuInit(0)
sys.exit(f"cuInit failed with CUDA error {status}." if status else 0)
"""
READ_FILES = """
import base64, json, os, sys
paths = {name: os.path.join(sys.argv[1], name) for name in sys.argv[2:]}
print(json.dumps({n: base64.b64encode(open(p, "rb").read()).decode() for n, p in paths.items() if os.path.isfile(p)}))
"""
COMPILE = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"


class Runtime:
    """Podman or Docker."""

    def __init__(self, name: str | None, settings: Mapping[str, Any] | None = None) -> None:
        self.name, self.settings = name or "podman", settings or {}
        self.env = web.environment(self.settings)

    def inspect(self, image: str) -> dict[str, Any] | None:
        if not shutil.which(self.name):
            return None
        result = run([self.name, "image", "inspect", image], check=False, env=self.env)
        return None if result.returncode else dict(json.loads(result.stdout)[0])

    def local_digest(self, name: str, tag: str) -> str | None:
        found = self.inspect(f"{name}:{tag}") or {}
        known = [split_image(reference) for reference in found.get("RepoDigests") or []]
        digests = [reference.digest for reference in known if reference.name == name]
        return found["Digest"] if found.get("Digest") in digests else next(iter(digests), None)

    def require(self, progress: Progress) -> str:
        """The program's path. Podman is installed; Docker is a daemon with its own firewall rules, and is not."""
        if self.name == "podman":
            system.require_program("podman", system.PODMAN, self.settings, progress)
        program = shutil.which(self.name)
        if not program:
            raise HearthError("The engine asks for Docker, and this host has none. Install it, or use runtime: podman.")
        return program

    def pull(self, image: str, progress: Progress) -> None:
        progress(f"pulling {image}")
        result = run([self.require(progress), "pull", "--quiet", image], LONGEST, False, self.env)
        if result.returncode:
            raise HearthError(
                f"{self.name} could not pull {image}:\n{complaint(result)}\n"
                f"Check the name, the registry's login (`{self.name} login`, as root) and the proxy."
            )

    def storage(self) -> str:
        """The folder that holds its images."""
        field = "{{.Store.GraphRoot}}" if self.name == "podman" else "{{.DockerRootDir}}"
        told = run([self.name, "info", "--format", field], 60, False, self.env) if shutil.which(self.name) else None
        return told.stdout.strip() if told and told.stdout.startswith("/") else STORAGE[self.name]

    def offer_gpus(self, progress: Progress) -> None:
        obstacle = cdi.obstacle(self.name)
        if obstacle:
            raise HearthError(obstacle)
        system.require_program("nvidia-ctk", system.CONTAINER_TOOLKIT, self.settings, progress)
        cdi.offer_gpus(self.name)

    def probe(self, image: str, overlay: Mapping[str, str], gpus: bool) -> Probe:
        words = [self.name, *container_options(self.name, "/dev/shm", gpus), "--network=none"]
        words += [f"--env={key}" for key in VARIABLES]
        words += ["--device=nvidia.com/gpu=all"] if gpus else []
        words += [bind(source, target) for source, target in overlay.items()]
        return Probe("python3", [*words, "--entrypoint=", image], self.env)


def resolve(spec: EngineSpec, settings: Mapping[str, Any], refresh: bool) -> str | None:
    """A tag's digest, from its registry or else from the host's own images."""
    name, tag = split_image(spec["image"])[:2]
    runtime = Runtime(spec.get("runtime"), settings)
    if name.startswith("localhost/"):
        return runtime.local_digest(name, tag)
    return registry.resolve(name, tag, settings) or (None if refresh else runtime.local_digest(name, tag))


def resolve_by_pulling(spec: EngineSpec, settings: Mapping[str, Any], progress: Progress) -> str:
    name, tag = split_image(spec["image"])[:2]
    runtime = Runtime(spec.get("runtime"), settings)
    runtime.require(progress)
    if not name.startswith("localhost/"):
        runtime.pull(f"{name}:{tag}", progress)
    digest = runtime.local_digest(name, tag)
    if not digest:
        raise HearthError(f"{runtime.name} has no digest for {name}:{tag}. Load the image as root, or use a registry.")
    return digest


def build(spec: EngineSpec, folder: Path, settings: Mapping[str, Any], progress: Progress) -> store.Record:
    runtime, image = Runtime(spec.get("runtime"), settings), str(split_image(spec["image"]))
    program = runtime.require(progress)
    gpus = cdi.NVIDIA_DEVICE.exists()
    if gpus:
        runtime.offer_gpus(progress)
    if runtime.inspect(image) is None:
        runtime.pull(image, progress)
        write_atomic(pull_mark(folder.parent, image), image)
    progress("checking the build")
    probe, patches = runtime.probe(image, {}, gpus), spec.get("patches") or []
    if gpus:
        advice = "Check `nvidia-ctk cdi list`, and write the spec again with `systemctl restart nvidia-cdi-refresh`."
        probe.output("reach the GPUs from a container", probe.python, "-c", SEES_GPUS, advice=advice)
    facts = probe.describe()
    if patches:
        system.require_program("git", system.GIT, settings, progress)
    names = sorted({path for patch in patches for path in patching.installed_paths(patch)})
    originals = json.loads(probe.script("read its files", READ_FILES, facts["root"], *names)) if names else {}
    for path, content in originals.items():
        write_atomic(folder / "overlay" / path, base64.b64decode(content))
    states = patching.apply(patches, folder / "overlay", installed=True)
    overlay = {str(folder / "overlay" / path): f"{facts['root']}/{path}" for path in names}
    if not all(Path(source).exists() for source in overlay):
        raise HearthError("A patch deletes a file, which cannot be done to an image. Build the engine from git.")
    probe = runtime.probe(image, overlay, gpus)
    if overlay:
        probe.script("compile", COMPILE, *(target for target in overlay.values() if target.endswith(".py")))
    return {
        **probe.examine(facts),
        "image": image,
        "runtime": runtime.name,
        "runtime_path": program,
        "overlay": overlay,
        "patches": states,
        "seal": store.seal(folder, map(Path, overlay)),
    }


def pull_mark(builds: Path, image: str) -> Path:
    """Exists for an image that we pulled, and may therefore remove."""
    return builds / ".pulled" / image.rpartition(":")[2]
