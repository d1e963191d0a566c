"""The programs that SGLang installs, and those that we run in a build's interpreter to learn what it is."""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ..base.errors import HearthError
from ..model.description import Description
from . import reserved

LAUNCHER = "sglang.launch_server"
# How a shell's command starts it, other than as `sglang serve`.
STARTED_BY_PYTHON = r"-[A-Za-z]*m\s*sglang\.(?:launch_server|cli(?:\.main)?\s+serve)|\S*launch_server\.py"
KERNEL_PACKAGES = ("sglang-kernel", "sgl-kernel")

LOCATE = """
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
LOAD_KERNELS = """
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


def serve_command(python: str, located: Mapping[str, Any]) -> list[str]:
    """What starts the server, before its flags. `located` is what LOCATE printed."""
    if located["serves"] and located["program"]:
        return [located["program"], "serve", f"--{reserved.MODEL_TYPE}", "llm"]
    return [python, "-m", LAUNCHER]


def source_of(program: ModuleType) -> str:
    """The text of one of our modules that a build's interpreter runs."""
    return (pkgutil.get_data(program.__name__, f"{program.__name__.rpartition('.')[2]}.py") or b"").decode()


def trial_question(flags: Mapping[str, Any], repo: str | None, cards: list[str]) -> dict[str, Any]:
    """What parser_trial reads. `flags` are the engine's."""
    from .questions import ANSWER

    wanted = (reserved.MODEL, reserved.TOKENIZER, reserved.TEMPLATE, *reserved.PROMPT_OPTIONS)
    given = {flag: flags[flag] for flag in wanted if flag in flags}
    return {"prefix": ANSWER, "flags": given, "repo": repo, "cards": cards}


def description_in(output: str) -> Description:
    """From what questions.py printed for `describe`."""
    from .questions import answer_in

    description: Description = json.loads(answer_in(output) or "{}")
    if reserved.MODEL not in description.get("flags", {}):
        raise HearthError(f"Its parser has no --{reserved.MODEL}.")
    return description
