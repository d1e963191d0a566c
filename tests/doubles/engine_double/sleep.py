"""Sleeping and waking, with SGLang's ways of dying of it."""

from __future__ import annotations

import os
import threading
import time
from pathlib import Path
from typing import Any

from . import words
from .core import Engine, log

ALL_TAGS = ("kv_cache", "weights", "cuda_graph")
ROUTES = ("/flush_cache", "/release_memory_occupation", "/resume_memory_occupation")
_SCHEDULER = threading.Lock()  # it takes one request at a time


def _die(error: str) -> None:
    log(words.CRASH.format(error))
    os._exit(0)


def _show(name: str) -> None:
    """The stand-in for nvidia-smi goes by the process's name."""
    Path("/proc/self/comm").write_text(name)


def generate(engine: Engine) -> None:
    with _SCHEDULER:
        if engine.offloaded and engine.settings.get("enable_memory_saver"):
            _die("torch.AcceleratorError: CUDA error: an illegal memory access was encountered")


def command(engine: Engine, path: str, body: dict[str, Any]) -> tuple[int, Any]:
    if path == "/flush_cache":
        return (400, "Timed out waiting for idle state.") if engine.counts["in_flight"] else (200, "Cache flushed.\n")
    tags = set(body.get("tags") or ALL_TAGS)
    with _SCHEDULER:
        (_sleep if path == "/release_memory_occupation" else _wake)(engine, tags)
    return 200, None


def _sleep(engine: Engine, tags: set[str]) -> None:
    if engine.counts["in_flight"]:
        _die(f"AssertionError: {words.NOT_IDLE}")
    saves = engine.settings.get("enable_memory_saver")
    if saves and engine.offloaded & tags:
        _die("[torch_memory_saver.cpp] Cannot pause allocation that is not active.")
    engine.offloaded |= tags
    if saves and "sleep_frees_nothing" not in engine.faults:
        _show("asleep")
    time.sleep(float(os.environ.get("DOUBLE_SLEEP_SECONDS", "0")))


def _wake(engine: Engine, tags: set[str]) -> None:
    if missing := tags - engine.offloaded:
        _die(f"KeyError: {min(missing)!r}")
    if "wake_dies" in engine.faults:
        _die("[torch_memory_saver.cpp] CUresult error: 2 (out of memory)")
    _show("python")
    while "wake_stalls" in engine.faults:
        time.sleep(0.1)
    time.sleep(float(os.environ.get("DOUBLE_SLEEP_SECONDS", "0")))
    engine.offloaded -= tags
    if "weights" in tags and engine.settings.get("enable_memory_saver"):
        lost = not engine.settings.get("enable_weights_cpu_backup")
        engine.faults |= {"garbage"} if lost else set()
    if "wakes_wrong" in engine.faults:
        engine.faults |= {"garbage"}
