"""Calling the code that is installed on a host without a module, whose unpacking takes longer than most requests."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..module_utils.base.layout import ANSWER_SCRIPT, VERIFY_CODE


def command(opt: str, version: str) -> str:
    """It prints an empty result where that version is not installed, or is damaged."""
    script = f'(cd "$0" && {shlex.join(VERIFY_CODE)}) 2>/dev/null && . "$0/{ANSWER_SCRIPT}"; echo {{}}'
    return shlex.join(["/bin/sh", "-c", script, f"{opt}/agent/{version}"])


def result(ended: Mapping[str, Any]) -> dict[str, Any]:
    """What a module would have returned, from the command's status and output. A login shell may add lines."""
    for line in reversed(ended["stdout"].splitlines()) if ended["rc"] == 0 else ():
        with suppress(ValueError):
            if line.startswith("{"):
                return dict(json.loads(line))
    message = f"The collection's code on the host ended with status {ended['rc']} and no answer."
    return {"failed": True, "msg": message, "module_stderr": ended["stderr"]}
