"""Pinning the whole environment of one SGLang version, with the hash of each wheel."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomllib

from ..module_utils.base.errors import HearthError
from ..module_utils.base.layout import Layout
from ..module_utils.provision.build.resolve import NO_FIT, NoSolution, Resolver
from ..module_utils.provision.build.uv import complaint, run_uv

# One lock serves both Pythons if it can. It is resolved for the first of a choice, and must suit the rest.
PYTHONS = (("3.11", "3.12"), ("3.12",), ("3.11",))
PLATFORM = ("--python-platform", "x86_64-manylinux_2_34", "--only-binary", ":all:")


def lock_text(version: str, packages: Sequence[str], settings: Mapping[str, Any]) -> str:
    """`packages` are further requirements or bounds, and `settings` those of the role sglang_build."""
    wanted, reasons = "\n".join([f"sglang=={version}", *packages]), {}
    with tempfile.TemporaryDirectory() as folder:
        layout, settings = Layout(opt=Path(folder)), {**settings, "cache_dir": None, "constraints": []}
        for pythons in PYTHONS:
            try:
                lines = _lines(wanted, pythons, layout, settings)
            except NoSolution as failure:
                reasons[pythons] = failure
                continue
            return _header(version, packages, pythons) + "".join(f"{line}\n" for line in lines)
    raise HearthError(f"SGLang {version} does not resolve, so no lock was written. {reasons['3.12',]}")


def _header(version: str, packages: Sequence[str], pythons: Sequence[str]) -> str:
    minors = " or ".join(pythons)
    extras = f", with {' and '.join(packages)}" if packages else ""
    return (
        f"# The whole environment of SGLang {version} on Linux x86_64 with Python {minors}: wheels only.\n"
        f"# Made by the playbook hearth.sglang.lock{extras}.\n"
    )


def _lines(wanted: str, pythons: Sequence[str], layout: Layout, settings: Mapping[str, Any]) -> list[str]:
    pins = Resolver(layout, settings).pins(wanted, pythons[0], *PLATFORM)
    hashes: dict[str, set[str]] = {pin: set() for pin in pins}
    for python in pythons:
        for package in _packages(pins, python, layout, settings):
            pin = f"{package['name']}=={package['version']}"
            if pin not in hashes:
                raise NoSolution(f"Python {python} needs {pin} as well.")
            hashes[pin].update(_hashes(package["wheels"]))
    return [" ".join([pin, *(f"--hash=sha256:{one}" for one in sorted(hashes[pin]))]) for pin in pins]


def _packages(pins: Sequence[str], python: str, layout: Layout, settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    words = ["pip", "compile", "-", "--format", "pylock.toml", "--python", sys.executable, "--python-version", python]
    result = run_uv(layout, settings, [*words, *PLATFORM], check=False, stdin="\n".join(pins))
    if result.returncode:
        kind = NoSolution if NO_FIT.search(result.stderr) else HearthError
        raise kind(f"The wheels for Python {python} could not be listed:\n{complaint(result)}")
    packages: list[dict[str, Any]] = tomllib.loads(result.stdout)["packages"]
    return packages


def _hashes(wheels: Sequence[Mapping[str, Any]]) -> list[str]:
    """An index gives them, and a plain folder of wheels does not."""
    usable = [wheel for wheel in wheels if not re.search("musllinux[^.]*.whl", wheel.get("url", ""))]
    return [wheel["hashes"]["sha256"] for wheel in usable or wheels if "sha256" in wheel.get("hashes", {})]
