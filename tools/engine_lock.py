"""Write the lock of one SGLang version's whole environment.

python -m tools.engine_lock 0.5.23
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from pathlib import Path

import tomllib

from plugins.module_utils.base.layout import Layout
from plugins.module_utils.provision.build.resolve import Resolver
from plugins.module_utils.provision.build.uv import run_uv

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ("3.11", "3.12")
PLATFORM = ("--python-platform", "x86_64-manylinux_2_34", "--only-binary", ":all:")
# What a version needs and does not say.
BOUNDS = {"0.5.11": ["kernels<0.13"]}  # its transformers fails to import beside a newer one
HEADER = """\
# The whole environment of SGLang {version} on Linux x86_64 with Python {pythons}: wheels only, one CUDA 13 set.
# Made by `python -m tools.engine_lock {version}`. Builds are named after it, so a released lock is never changed.
"""


def lock(version: str, layout: Layout) -> str:
    """Resolve for the oldest Python, then demand that the same versions suit the others."""
    wanted = "\n".join([f"sglang=={version}", *BOUNDS.get(version, [])])
    pins = Resolver(layout, {}).pins(wanted, PYTHONS[0], *PLATFORM)
    hashes: dict[str, set[str]] = {pin: set() for pin in pins}
    for python in PYTHONS:
        words = [
            "pip",
            "compile",
            "-",
            "--format",
            "pylock.toml",
            "--python",
            sys.executable,
            "--python-version",
            python,
        ]
        resolved = tomllib.loads(run_uv(layout, {}, [*words, *PLATFORM], stdin="\n".join(pins)).stdout)
        for package in resolved["packages"]:
            pin = f"{package['name']}=={package['version']}"
            if pin not in hashes:
                sys.exit(f"Python {python} needs {pin} as well, so one lock cannot serve {' and '.join(PYTHONS)}.")
            usable = [wheel for wheel in package["wheels"] if not re.search("musllinux[^.]*.whl", wheel["url"])]
            hashes[pin].update(wheel["hashes"]["sha256"] for wheel in usable or package["wheels"])
    lines = [" ".join([pin, *(f"--hash=sha256:{one}" for one in sorted(hashes[pin]))]) for pin in pins]
    return HEADER.format(version=version, pythons=" or ".join(PYTHONS)) + "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    version = parser.parse_args().version
    with tempfile.TemporaryDirectory() as folder:
        text = lock(version, Layout(opt=Path(folder)))
    (ROOT / "locks" / f"sglang-{version}.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
