"""Starts SGLang in the build's own interpreter, with the guards of this package inside it.

A release's serve.py calls `install` when it is loaded. SGLang's workers are spawned, which loads that file again.
"""

from __future__ import annotations

import importlib.util
import json
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

from . import kernels, media, precompile, ranks
from .fetch import Rules

Change = Callable[[ModuleType], None]


class Policy(TypedDict):
    media: Rules
    model: str  # its folder
    across_hosts: bool
    secret_words: list[str]  # of the command line, which the process list must not show


class _AfterImport:
    """Changes each module as soon as it has been loaded. Loading it here would upset the order of SGLang's imports."""

    def __init__(self, changes: dict[str, Change]) -> None:
        self.changes = changes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.changes:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec:
            spec.loader.exec_module = partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, load: Callable[[ModuleType], None], module: ModuleType) -> None:
        load(module)
        if module.__name__ in self.changes:
            self.changes[module.__name__](module)


def install(policy_file: Path) -> Policy:
    policy: Policy = json.loads(policy_file.read_bytes())
    changes: dict[str, Change] = {
        media.MODULE: partial(_guard_media, policy),
        kernels.DEEP_GEMM: kernels.hasten_deep_gemm,
        kernels.FP8: kernels.note_shapes,
    }
    if policy["across_hosts"]:
        changes[ranks.MODULE] = ranks.guard
    sys.meta_path.insert(0, _AfterImport(changes))
    return policy


def serve(policy: Policy) -> None:
    """The arguments are SGLang's program, or -m and its module, and then that program's own."""
    if not _has_module(media.MODULE):
        _require_a_text_model(policy, media.MODULE)
    precompile.begin_beside_the_start()
    program, *words = [*sys.argv[1:], *policy["secret_words"]]
    # Neither way replaces the module __main__, which is the one that workers load.
    if program == "-m":
        sys.argv = words
        runpy.run_module(words[0], run_name="__main__")
    else:
        sys.argv = [program, *words]
        exec(compile(Path(program).read_bytes(), program, "exec"), {"__name__": "__main__"})


def _has_module(name: str) -> bool:
    """Without loading it."""
    package, *inside = name.split(".")
    found: Any = importlib.util.find_spec(package)
    place = Path(found.origin).parent.joinpath(*inside)
    return place.is_dir() or place.with_suffix(".py").exists()


def _guard_media(policy: Policy, module: ModuleType) -> None:
    if hasattr(module, media.FACTORY):
        media.guard(policy["media"], module)
    else:
        _require_a_text_model(policy, f"{media.MODULE}.{media.FACTORY}")


def _require_a_text_model(policy: Policy, missing: str) -> None:
    """Where the guard's place has moved, only a model that takes no media can do without it."""
    if media.may_be_taken_by(Path(policy["model"])):
        raise SystemExit(media.NO_PLACE.format(missing))
