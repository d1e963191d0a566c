"""Asking a build, in an environment or an image, what it is and whether it works."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...model.description import Description
from ...sglang import programs, questions, reserved
from .disk import UMASK
from .uv import complaint

LIMIT = 1800  # the first import of torch from a slow disk takes minutes
VARIABLES = {"NO_COLOR": "1", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
ADVICE = "Check the engine's patches and packages, or choose another version."


class Probe:
    """Runs things in a build. `prefix` enters it, and is empty for an environment."""

    def __init__(self, python: str, prefix: Sequence[str] = (), env: Mapping[str, str] | None = None) -> None:
        self.python, self.prefix, self.env = python, list(prefix), dict(env or {})

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory() as home:
            own = {} if self.prefix else {"HOME": home, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
            variables = {**self.env, **VARIABLES, **own}
            return run([*self.prefix, *words], LIMIT, False, variables, cwd=home, umask=UMASK)

    def output(self, purpose: str, *words: str, advice: str = ADVICE) -> str:
        result = self._run(*words)
        if result.returncode:
            raise HearthError(f"The new build failed to {purpose}, so it was discarded:\n{complaint(result)}\n{advice}")
        return result.stdout

    def script(self, purpose: str, code: str, *words: str) -> str:
        """The last line that a piece of Python prints."""
        return "".join(self.output(purpose, self.python, "-c", code, *words).splitlines()[-1:])

    def describe(self) -> dict[str, Any]:
        """Where SGLang is, and what is installed beside it."""
        facts: dict[str, Any] = json.loads(self.script("find SGLang", programs.LOCATE))
        return facts

    def ask(self, *options: str) -> Description:
        """The build's description of itself, or why it gave none. `options` are for its interpreter."""
        try:
            result = self._run(self.python, *options, "-c", programs.source_of(questions), "describe")
            if result.returncode:
                last_line = "".join(result.stderr.strip().splitlines()[-1:])
                return {"failure": last_line or f"It ended with status {result.returncode}."}
            return programs.description_in(result.stdout)
        except HearthError as error:
            return {"failure": str(error)}

    def examine(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Check that the build can be imported, and return its part of the record."""
        packages, command = facts["packages"], programs.serve_command(self.python, facts)
        description = self.ask()
        if "failure" in description:  # which may be our question's fault, so its own program decides
            text = self.output("import and print its help", *command, "--help")
            if f"--{reserved.MODEL}" not in text:
                raise HearthError(f"The new build's help lists no model, so it is not SGLang:\n{text[:500]}")
        kernel_check = "none"
        if any(name in packages for name in programs.KERNEL_PACKAGES):
            kernel_check = self.script("load its compiled kernels", programs.LOAD_KERNELS)
        return {
            "version": packages.get("sglang"),
            "python": self.python,
            "python_version": facts["python"],
            "command": command,
            "kernel_check": kernel_check,
            "packages": [f"{name}=={version}" for name, version in sorted(packages.items())],
            "description": description,
        }
