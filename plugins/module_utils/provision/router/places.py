"""The router's files, and who may read them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ...base.files import make_folder, write_atomic
from ...base.layout import Layout
from ...base.system import accounts

ACCOUNT = "hearth-router"
UNIT = "hearth-router.service"


class Places:
    def __init__(self, home: Path, spool: Path, runtime: Path, table: Path, unit: Path, role: str = "router") -> None:
        self.role = role  # or "balancer", a second instance under the same account
        self.home = home  # root writes, the router reads
        self.spool = spool  # the router writes: uploads of unknown length
        self.runtime = runtime  # systemd makes it at each start
        self.table = table  # gone after a boot, kept over a restart
        self.unit = unit
        self.config = home / "nginx.conf"
        self.script = home / "router.js"
        self.hold_script = home / "hold.js"
        self.launcher = home / "listen.py"
        self.certificate = home / "tls.pem"  # with its key, so that one rename replaces both
        self.authorities = home / "authorities.pem"  # a balancer trusts these with its hosts' certificates
        self.keys = home / "keys.json"
        self.local_key = home / "local-key.json"
        self.addresses = home / "addresses.json"
        self.metrics = home / "metrics.prom"
        self.cards = table.parent / "cards.prom"  # the guard's part of the metrics
        self.out_of_service = home / "out-of-service.json"
        self.draining = table.parent / "draining.json"
        self.lock = table.parent / "converge.lock"
        self.socket = runtime / "router.sock"
        self.opened = runtime / "opened"  # the launcher has opened the callers' port
        self.hold_socket = runtime / "hold.sock"

    @classmethod
    def of(cls, layout: Layout, role: str = "router") -> Places:
        home = layout.router if role == "router" else layout.router / role
        return cls(
            home=home,
            spool=home / "spool",
            runtime=layout.run.with_name(f"hearth-{role}"),
            table=layout.run / role / "table.json",
            unit=layout.units / f"hearth-{role}.service",
            role=role,
        )


def _group() -> str | None:
    """The router's group, once it exists and if this process may give files to it."""
    return ACCOUNT if os.geteuid() == 0 and accounts.existing_groups(ACCOUNT) else None


def write_for_router(path: Path, content: str | bytes) -> None:
    """Replace a file that only its owner and the router may read."""
    make_folder(path.parent)
    write_atomic(path, content, 0o640, _group())


def hand_over(path: Path) -> None:
    """Let the router read a file that was written before its account existed."""
    group = _group()
    if group and path.exists():
        shutil.chown(path, group=group)
