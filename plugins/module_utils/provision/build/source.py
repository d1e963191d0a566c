"""Making wheels from SGLang's repository."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.progress import Progress
from ...base.versions import numbers
from ...sglang.startup import wheel_variables
from . import system, web
from . import tree as trees
from .launch import max_jobs
from .tree import KERNEL_PROJECTS
from .uv import run_uv

KERNEL_TOOLS = ("scikit-build-core", "cmake<4", "ninja", "setuptools", "wheel")
# One thread a job keeps a job within its share of memory.
KERNEL_OPTIONS = "-DSGL_KERNEL_COMPILE_THREADS=1"


def python_project(tree: Path) -> Path:
    if project := trees.python_project(tree):
        return project
    raise HearthError("This commit has no python/pyproject.toml beside python/sglang. Check the engine's git URL.")


def build_requires(project: Path) -> list[str]:
    """What making the wheel needs. The host's Python may be older than tomllib."""
    text = re.sub(r"(?m)(^|\s)#.*", "", (project / "pyproject.toml").read_text(encoding="utf-8"))
    listed = re.search(r"(?ms)^\[build-system\].*?^requires\s*=\s*\[(.*?)\]\s*$", text)
    return [item[2] for item in re.finditer(r"([\"'])(.+?)\1", listed[1])] if listed else []


@dataclass
class Builder:
    """Builds wheels for one interpreter into one folder."""

    python: Path
    wheels: Path
    layout: Layout
    settings: Mapping[str, Any]
    progress: Progress

    def sglang(self, project: Path, version: str) -> None:
        self.progress("building SGLang's wheel")
        variables = wheel_variables(version)
        try:
            self._build(project, variables, "--offline")
        except HearthError:  # the tools that it is built with are not in the cache yet
            self._build(project, variables)

    def kernels(self, tree: Path) -> None:
        """Compile against the environment's own torch, so that the two cannot differ in ABI."""
        project = next((tree / name for name in KERNEL_PROJECTS if (tree / name / "pyproject.toml").is_file()), None)
        if project is None:
            raise HearthError(f"This commit has no {' or '.join(KERNEL_PROJECTS)}. Use kernels: prebuilt.")
        cuda = self._cuda_home()
        headers = () if Path("/usr/include/numa.h").exists() else system.KERNEL_HEADERS
        system.install([*headers, *(() if shutil.which("g++") else [system.COMPILER])], self.settings, self.progress)
        run_uv(self.layout, self.settings, ["pip", "install", "--python", self.python, *KERNEL_TOOLS])
        jobs = str(self.settings.get("max_jobs") or max_jobs())
        self.progress(f"compiling the kernels, {jobs} at a time")
        variables = {
            "CUDA_HOME": str(cuda),
            "CUDACXX": str(cuda / "bin" / "nvcc"),
            "PATH": f"{self.python.parent}:{cuda}/bin:{os.environ.get('PATH', os.defpath)}",
            "MAX_JOBS": jobs,
            "CMAKE_BUILD_PARALLEL_LEVEL": jobs,
            "CMAKE_ARGS": KERNEL_OPTIONS,
        }
        self._build(project, variables, "--no-build-isolation")

    def _cuda_home(self) -> Path:
        installed = sorted(Path("/usr/local").glob("cuda-13.*"), key=lambda path: numbers(path.name))
        given = self.settings.get("cuda_home")
        for home in [Path(given)] if given else [*installed, Path("/usr/local/cuda")]:
            if (home / "bin" / "nvcc").is_file():
                return home
        raise HearthError(
            f"kernels: compiled needs nvcc, and {given or '/usr/local/cuda'} has none. "
            "Run the role cuda first, or set sglang_build_cuda_home."
        )

    def _build(self, project: Path, variables: Mapping[str, str], *options: str) -> None:
        words: list[str | Path] = ["build", "--wheel", "--no-sources", "--python", self.python, *options]
        own = web.environment(self.settings)
        run_uv(self.layout, self.settings, [*words, "--out-dir", self.wheels, project], env={**variables, **own})
