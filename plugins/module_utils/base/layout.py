"""Where things live on a host."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import defaults

SERVICE_USER = "sglang"
CONFIG = Path("/etc/hearth/host.json")
GUARD_UNIT = "hearth-guard.service"
RESTORE_UNIT = "hearth-restore.service"
SHUTDOWN_UNIT = "hearth-shutdown.service"
# In each version of the code under opt/agent. The code is used only if it has its checksums.
CHECKSUMS = "SHA256SUMS"
VERIFY_CODE = ("sha256sum", "--check", "--strict", "--status", CHECKSUMS)


@dataclass(frozen=True)
class Layout:
    """The three movable roots, and the two that systemd fixes."""

    opt: Path = Path(defaults.HEARTH_OPT_DIR)
    state: Path = Path(defaults.HEARTH_STATE_DIR)
    cache: Path = Path(defaults.HEARTH_CACHE_DIR)
    run: Path = Path("/run/hearth")
    units: Path = Path("/etc/systemd/system")

    @classmethod
    def from_dict(cls, roots: Mapping[str, Any] | None) -> Layout:
        return cls(**{name: Path(path) for name, path in (roots or {}).items() if path})

    def to_dict(self) -> dict[str, str]:
        return {name: str(path) for name, path in vars(self).items()}

    @property
    def builds(self) -> Path:
        return self.opt / "builds"

    @property
    def checkpoints(self) -> Path:
        return self.state / "checkpoints"

    @property
    def copies(self) -> Path:
        return self.state / "copies"

    @property
    def edited(self) -> Path:
        """Copies of what a person changed, and we then replaced or removed. Nothing in it is ever deleted."""
        return self.state / "edited"

    @property
    def evidence(self) -> Path:
        return self.state / "evidence"

    @property
    def releases(self) -> Path:
        return self.state / "releases"

    @property
    def router(self) -> Path:
        return self.state / "router"


def agent_command(layout: Layout, *words: str) -> list[str]:
    python = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable
    return [python, "-I", str(layout.opt / "agent/current/main.py"), *words]
