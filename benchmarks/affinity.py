"""How much of agents' input four mock hosts find in their caches. It says nothing about a GPU's throughput.

SGLang's gateway is measured too, if `smg` is on the PATH.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tests.doubles import engine
from tests.integration.router.rig import free_port
from tests.rig import agents
from tests.rig.cpu_engine import wait_until_ready

POOL = 49152


@contextmanager
def double() -> Iterator[dict[str, Any]]:
    """Yields its route."""
    port = free_port()
    flags = ["--port", str(port), "--served-model-name", "m", "--api-key", "key", "--max-total-tokens", str(POOL)]
    command = [sys.executable, engine.__file__, *flags, "--enable-cache-report"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until_ready(process, port)
            yield {"service": "m", "release": "m-1", "port": port, "served_name": "m", "key": "key"}
        finally:
            process.kill()


def measure() -> list[dict[str, Any]]:
    with ExitStack() as stack:
        figures = agents.compare([stack.enter_context(double()) for _host in range(4)], POOL, shutil.which("smg"))
    cached = {front: each["agents"]["cached"] for front, each in figures.items()}
    ratio = (1 - cached["round robin"]) / (1 - cached["balancer"])
    detail = "found in cache: " + ", ".join(f"{front} {share:.0%}" for front, share in cached.items())
    name = "mock hosts: uncached input, round robin / balancer"
    return [{"name": name, "value": ratio, "target": ">= 2", "ok": ratio >= 2, "detail": detail}]
