# Written by hearth.sglang. Changes are undone by the next run.
"""Open the callers' port with a limit on unacknowledged data, which nginx cannot set, and become nginx.

Keepalive finds a vanished caller only while nothing is being sent to it. Without the limit, the kernel would go on
resending a stream for a quarter of an hour. Each accepted connection inherits it.

Arguments: a file to make once the port is open, and nginx's command, whose last word is the configuration.
"""

from __future__ import annotations

import os
import re
import socket
import sys
from pathlib import Path

LISTEN = re.compile(r"(?m)^ *listen \[?([0-9a-f.:]+?)\]?:(\d+) [^;]*so_keepalive=(\d+)s:(\d+)s:(\d+)")


def open_port(address: str, port: int, seconds: int) -> int:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, port), family=family, backlog=4096, dualstack_ipv6=address == "::") as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * seconds)
        server.setblocking(False)
        server.set_inheritable(True)
        return server.detach()


def main(mark: str, command: list[str]) -> None:
    found = LISTEN.search(Path(command[-1]).read_text(encoding="utf-8"))
    if found:  # otherwise an adopted server has the port
        port, idle, interval, probes = map(int, found.groups()[1:])
        try:
            os.environ["NGINX"] = f"{open_port(found[1], port, idle + interval * probes)};"
        except (OSError, ValueError) as error:
            raise SystemExit(f"The router cannot listen on port {port} of {found[1]}: {error}") from None
        Path(mark).touch()
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
