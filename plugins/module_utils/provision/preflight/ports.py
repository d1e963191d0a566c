"""Whether the ports that we will listen on are free, and who has them if not."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...base.system import processes
from ...model.findings import error
from ...model.specs import Finding
from .request import Request

LISTENING = "0A"


def check(request: Request) -> Iterator[Finding]:
    for address, port in dict.fromkeys((address, int(port)) for address, port in request.ports):
        try:
            _bind(address, port)
        except OverflowError:
            yield error("port-address", f"{port} is not a port. Choose one from 1 to 65535.")
        except OSError as failure:
            if failure.errno != errno.EADDRINUSE:
                fix = "Choose an address that this host has, and a port that this account may use."
                yield error("port-address", f"Cannot listen on {address}, port {port}: {failure.strerror}. {fix}")
                continue
            holders = _listeners(port)
            strangers = [holder for holder in holders if not request.owns(holder["pid"], holder["unit"])]
            if strangers or not holders:
                who = processes.describe(strangers[0]) if strangers else "another program"
                yield error("port-in-use", f"Port {port} on {address} is in use by {who}. Stop it, or change the port.")


def _bind(address: str, port: int) -> None:
    """Bind without listening, so that no caller can connect to us."""
    host = "0.0.0.0" if address in ("", "*") else address.strip("[]")
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as servers do: TIME_WAIT is no obstacle
        if ":" in host:
            trial.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        trial.bind((host, port))


def _listeners(port: int) -> list[dict[str, Any]]:
    tables = (processes.read(Path("/proc/net", name)).splitlines()[1:] for name in ("tcp", "tcp6"))
    rows = (line.split() for table in tables for line in table)
    sockets = {f"socket:[{row[9]}]" for row in rows if row[3] == LISTENING and row[1].endswith(f":{port:04X}")}
    pids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit())
    return [
        {"pid": pid, "process": processes.name_of(pid), "unit": processes.unit_of(pid)}
        for pid in pids
        if sockets & _open_files(pid)
    ]


def _open_files(pid: int) -> set[str]:
    targets = set()
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                targets.add(os.readlink(f"/proc/{pid}/fd/{name}"))
    return targets
