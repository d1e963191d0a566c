"""Asking a new build, in an environment or an image, what it is and whether it works."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import write_atomic
from ...sglang.flags import parse_help
from .disk import UMASK
from .uv import complaint

LIMIT = 1800  # the first import of torch from a slow disk takes minutes
VARIABLES = {"COLUMNS": "200", "NO_COLOR": "1", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
ADVICE = "Check the engine's patches and packages, or choose another version."
SERVE = ["serve", "--model-type", "llm"]

DESCRIBE = """
import importlib.metadata as metadata, importlib.util, json, os, re, shutil, sys, sysconfig
found = importlib.util.find_spec("sglang")
if found is None or not found.origin:
    sys.exit("There is no package sglang.")
root = os.path.dirname(os.path.dirname(found.origin))
serve = os.path.join(root, "sglang", "cli", "serve.py")
names = ((d.metadata["Name"], d.version) for d in metadata.distributions())
print(json.dumps({
    "root": root,
    "packages": {re.sub(r"[-_.]+", "-", name).lower(): version for name, version in names if name},
    "python": "%d.%d.%d" % sys.version_info[:3],
    "headers": os.path.exists(os.path.join(sysconfig.get_paths()["include"], "Python.h")),
    "program": shutil.which("sglang", path=sysconfig.get_path("scripts")) or shutil.which("sglang"),
    "serves": os.path.exists(serve) and b"--model-type" in open(serve, "rb").read(),
}))
"""
# Loading the extension is what shows kernels built for another CUDA or another torch. It needs the driver's library.
KERNELS = """
import torch
try:
    import sgl_kernel
except ImportError as error:
    if "libcuda.so.1" not in str(error):
        raise
    print("no driver")
else:
    print("loaded")
"""


class Probe:
    """Runs things in a build. `prefix` enters it, and is empty for an environment."""

    def __init__(self, python: str, prefix: Sequence[str] = (), env: Mapping[str, str] | None = None) -> None:
        self.python, self.prefix, self.env = python, list(prefix), dict(env or {})

    def output(self, purpose: str, *words: str, advice: str = ADVICE) -> str:
        with tempfile.TemporaryDirectory() as home:
            own = {} if self.prefix else {"HOME": home, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
            variables = {**self.env, **VARIABLES, **own}
            result = run([*self.prefix, *words], LIMIT, False, variables, cwd=home, umask=UMASK)
        if result.returncode:
            raise HearthError(f"The new build failed to {purpose}, so it was discarded:\n{complaint(result)}\n{advice}")
        return result.stdout

    def script(self, purpose: str, code: str, *words: str) -> str:
        """The last line that a piece of Python prints."""
        return "".join(self.output(purpose, self.python, "-c", code, *words).splitlines()[-1:])

    def describe(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.script("find SGLang", DESCRIBE))
        return facts

    def examine(self, facts: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Import-check the build, keep its help in `folder`, and return its part of the record."""
        packages = facts["packages"]
        modern = facts["serves"] and facts["program"]
        command = [facts["program"], *SERVE] if modern else [self.python, "-m", "sglang.launch_server"]
        text = self.output("import and print its help", *command, "--help")
        flags = parse_help(text)
        if "model-path" not in flags:
            raise HearthError(f"The new build's help lists no --model-path, so it is not SGLang:\n{text[:500]}")
        write_atomic(folder / "help.txt", text)
        has_kernels = "sglang-kernel" in packages or "sgl-kernel" in packages
        return {
            "version": packages.get("sglang"),
            "python": self.python,
            "python_version": facts["python"],
            "command": command,
            "kernel_check": self.script("load its compiled kernels", KERNELS) if has_kernels else "none",
            "packages": [f"{name}=={version}" for name, version in sorted(packages.items())],
            "flags": flags,
        }
