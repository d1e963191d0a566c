"""Standing aside: while an adopted server has the router's port, the router listens on loopback alone.

The configuration itself says whether it does, so that holds over a boot, and changing it needs no inventory.
"""

from __future__ import annotations

import errno
import re
import socket
from pathlib import Path

from .settings import Listener

_MARK = "# While an adopted server has the port: "


def on_loopback_only(config: str, public: Listener, spare: Listener | None) -> str:
    """`spare` is None where the configuration has a listener on loopback already."""
    instead = f"listen {spare}; " if spare else ""
    return re.sub(rf"(?m)^( *)(listen {re.escape(str(public))} )", rf"\1{instead}{_MARK}\2", config)


def back(config: str) -> str:
    return re.sub(rf"(?m)^( *).*?{_MARK}", r"\1", config)


def lent_port(config: Path) -> int | None:
    """The port that this configuration leaves to an adopted server."""
    try:
        found = re.search(rf"{_MARK}listen \S+:(\d+) ", config.read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return None
    return int(found[1]) if found else None


def is_taken(listener: Listener) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in listener.address else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(listener)
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
