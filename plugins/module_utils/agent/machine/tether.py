"""Noticing, on a later rank of a multi-node service, that rank 0's host vanished.

A host that loses power closes no connection. The other ranks then wait on the dead ones for two hours, while the new
rank 0 waits for them to join. So the guard keeps an idle connection to the rendezvous, which the kernel probes.
"""

from __future__ import annotations

import socket
from contextlib import suppress

PROBE_SECONDS, PROBES = 10, 12  # silence counts after two minutes; a restarted host answers the first probe


class Tether:
    def __init__(self, host: str, port: int) -> None:
        self.place = (host, port)
        self.connection: socket.socket | None = None
        self.broken = False

    def snapped(self) -> bool:
        """Whether the connection was ever reset or timed out. An orderly end is one that the engine has seen too."""
        if self.connection:
            try:
                self.connection.recv(4096)
            except BlockingIOError:
                return False
            except OSError:
                self.broken = True
            self.close()
        if not self.broken:
            with suppress(OSError):  # rank 0 may not have started yet
                self.connection = self._connect()
        return self.broken

    def _connect(self) -> socket.socket:
        connection = socket.create_connection(self.place, timeout=5)
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, PROBE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, PROBE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, PROBES)
        return connection

    def close(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None
