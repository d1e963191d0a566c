"""Choosing a Python and exact packages, once."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.progress import Progress
from ...base.system.os_release import os_release
from . import system
from .disk import is_public
from .identity import requirement_lines
from .uv import complaint, run_uv

BEST_PYTHON = "3.12"  # the one for which SGLang and all that it needs publish wheels
PYTHONS = (BEST_PYTHON, "3.11", "3.13", "3.14", "3.10")
# torch pins CUDA's libraries and nothing pins its compiler, whose parts fail to work with another minor version.
CUDA_COMPILER = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-cccl", "nvidia-nvjitlink")
NO_FIT = re.compile(r"No solution found|can't be installed because|is not compatible")


class NoSolution(HearthError):
    """The index answered, and has no set of packages that fits."""


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()


def constraints(settings: Mapping[str, Any]) -> list[str]:
    """The versions that a new build must have, such as those of the same build on another host."""
    pins = sorted(settings.get("constraints") or [])
    for pin in pins:
        if not re.fullmatch(r"\w[\w.-]*==[\w.+!]+", pin):
            raise HearthError(f"{pin!r} in sglang_build_constraints is not exact. Write name==version.")
    return pins


def check_constraints(packages: Mapping[str, str], settings: Mapping[str, Any]) -> None:
    versions = {name_of(pin): pin.partition("==")[2] for pin in constraints(settings)}
    wrong = [f"{name} {got}, not {versions[name]}" for name, got in packages.items() if versions.get(name, got) != got]
    if wrong:
        raise HearthError(
            f"This build would differ from the versions that it must have: {'; '.join(wrong)}. "
            "Give every host the same index and Python, or correct sglang_build_constraints."
        )


def host_python(minor: str) -> Path | None:
    """A released Python of this version that the service account can run."""
    folders = ["/usr/bin", "/usr/local/bin", os.path.dirname(os.path.realpath(sys.executable))]
    for path in (Path(folder, f"python{minor}") for folder in folders):
        if os.access(path, os.X_OK) and (os.geteuid() or is_public(path)) and minor_of(path) == minor:
            return path
    return None


def minor_of(python: Path) -> str | None:
    """None for a pre-release, such as Ubuntu 22.04's 3.11."""
    match = re.fullmatch(r"Python (3\.\d+)\.\d+\+?\s*", run([python, "--version"], check=False).stdout)
    return match[1] if match else None


def get_python(wanted: str, layout: Layout, settings: Mapping[str, Any], progress: Progress) -> Path:
    """The interpreter for a path or a minor version: the host's, else one from dnf or uv."""
    if wanted.startswith("/"):
        path = Path(wanted)
        if not os.access(path, os.X_OK) or not minor_of(path):
            raise HearthError(f"The engine's python, {path}, is not a released Python 3 on this host.")
        if not os.geteuid() and not is_public(path):
            raise HearthError(f"The service account cannot reach {path}. Choose a Python outside private folders.")
        return path
    if not host_python(wanted) and "rhel" in os_release().family and wanted in ("3.11", "3.12"):
        with suppress(HearthError):  # RHEL has 3.12 from 9.4 on; before that, uv's will do
            system.install([system.Package(f"python{wanted}", f"python{wanted}")], settings, progress)
    found = host_python(wanted)
    if found:
        return found
    progress(f"fetching Python {wanted}")
    result = run_uv(layout, settings, ["python", "install", "--no-bin", wanted], check=False)
    if result.returncode:
        raise HearthError(
            f"This engine needs Python {wanted}; the host has none and uv could not fetch one:\n{complaint(result)}\n"
            "Install it and give its path as the engine's python, "
            "or set UV_PYTHON_INSTALL_MIRROR in sglang_build_environment."
        )
    return Path(run_uv(layout, settings, ["python", "find", "--system", "--managed-python", wanted]).stdout.strip())


class Resolver:
    """Turns what is asked for into one pinned requirement a package."""

    def __init__(self, layout: Layout, settings: Mapping[str, Any], lock: str = "") -> None:
        self.layout, self.settings = layout, settings
        self.lock = requirement_lines(lock)

    def choose(self, wanted: str | Path, minor: str | None) -> tuple[str, list[str]]:
        """A Python version and its packages. The host's Python fits if every package has a wheel for it."""
        if minor is None:
            for candidate in filter(host_python, PYTHONS):
                try:
                    return candidate, self.pins(wanted, candidate, "--only-binary", ":all:")
                except NoSolution:
                    continue
        return minor or BEST_PYTHON, self.pins(wanted, minor or BEST_PYTHON)

    def pins(self, wanted: str | Path, minor: str, *options: str) -> list[str]:
        """`wanted` is requirements, or the path of a pyproject.toml. The lock's lines are kept, with their hashes."""
        locked = {name_of(line): line for line in self.lock}
        bounds = [line.partition(" --hash")[0] for line in self.lock]
        pins = self._compile(wanted, minor, bounds, options)
        toolkit = re.search(r"^cuda-toolkit==(\d+\.\d+)", "\n".join(pins), re.MULTILINE)
        free = [name for name in CUDA_COMPILER if name not in map(name_of, bounds)]
        if toolkit and any(name_of(pin) in free and f"=={toolkit[1]}." not in pin for pin in pins):
            pins = self._compile(wanted, minor, bounds + [f"{name}=={toolkit[1]}.*" for name in free], options)
        resolved = {name_of(pin): pin for pin in pins}
        for name, line in locked.items():
            if name not in resolved or resolved[name].split() == line.partition(" --hash")[0].split(";")[0].split():
                resolved[name] = line
        return sorted(resolved.values())

    def _compile(self, wanted: str | Path, minor: str, bounds: Sequence[str], options: Sequence[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            limits, output = Path(scratch, "limits.txt"), Path(scratch, "pins.txt")
            limits.write_text("\n".join(bounds), encoding="utf-8")
            # uv keeps the versions that it finds in its output file, wherever they still fit.
            output.write_text("\n".join(constraints(self.settings)), encoding="utf-8")
            words: list[str | Path] = ["pip", "compile", wanted if isinstance(wanted, Path) else "-", "-o", output]
            words += ["--constraints", limits, "--quiet", "--no-header", "--no-annotate", "--no-sources", *options]
            words += ["--python", host_python(minor) or sys.executable, "--python-version", minor]
            result = run_uv(self.layout, self.settings, words, False, stdin=wanted if isinstance(wanted, str) else None)
            if result.returncode:
                raise _failure(result, minor)
            return requirement_lines(output.read_text(encoding="utf-8"))


def _failure(result: subprocess.CompletedProcess[str], minor: str) -> HearthError:
    if NO_FIT.search(result.stderr):
        return NoSolution(
            f"No set of packages fits this engine on Python {minor}:\n{complaint(result)}\n"
            "Check the engine's version and lock, and that the index or sglang_build_find_links has these packages."
        )
    return HearthError(
        f"The packages could not be looked up:\n{complaint(result)}\n"
        "Check sglang_build_index_url, and proxies and CAs in sglang_build_environment."
    )
