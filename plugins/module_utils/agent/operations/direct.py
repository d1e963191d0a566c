"""Answering one request on standard input, with no Ansible module around it. plugin_utils/direct.py is the caller."""

from __future__ import annotations

import gc
import json
import sys


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    try:
        from .table import answer

        asked = json.loads(sys.stdin.buffer.read())
        result = answer(asked["operation"], asked["request"], asked["check_mode"])
    except Exception as error:
        result = {"failed": True, "bug": f"{type(error).__name__}: {error}"}
    gc.freeze()  # the process ends here, so nothing needs collecting
    sys.stdout.write(f"\n{json.dumps(result)}\n")
