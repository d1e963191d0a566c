"""Lets only a model's own hosts connect to its ZeroMQ sockets, from which SGLang unpickles whatever arrives.

SGLang reads the same variable from 0.5.23 on, but for only some of its sockets.
"""

from __future__ import annotations

import os
from typing import Any

MODULE = "zmq"
PEERS = "SGLANG_ZMQ_ALLOWED_PEERS"
LOOPBACK = ("127.0.0.1", "::1")


def guard(zmq: Any) -> None:
    peers = [*LOOPBACK, *os.environ.get(PEERS, "").replace(",", " ").split()]
    bind = zmq.Socket.bind

    def bind_for_peers(socket: Any, addr: str) -> Any:
        if addr.startswith("tcp://") and socket.type != zmq.PUB:  # which is how a user has cache events published
            for peer in peers:
                if socket.ipv6 or ":" not in peer:
                    socket.setsockopt_string(zmq.TCP_ACCEPT_FILTER, peer)
        return bind(socket, addr)

    zmq.Socket.bind = bind_for_peers
