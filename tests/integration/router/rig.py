"""The shipped configuration and script under real nginx, on loopback and without systemd."""

from __future__ import annotations

import http.client
import json
import os
import pwd
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import access, api, packages, service
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.config import launcher
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.desired import desired
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places, write_for_router
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import Settings, parse

CHAT = "/v1/chat/completions"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def refusal(self) -> tuple[int, str]:
        assert self.headers["Content-Type"] == "application/json"
        return self.status, self.json["error"]["code"]


@dataclass
class Router:
    layout: Layout
    port: int
    pid: int = 0  # of nginx's master
    role: str = "router"

    @property
    def places(self) -> Places:
        return Places.of(self.layout, self.role)

    def route(self, routes: dict[str, Any], held: Sequence[str] = ()) -> None:
        engines = {route["service"]: route for route in routes.values() if route}
        api.switch(self.layout, {"routes": routes, "engines": engines, "held": list(held)})

    def set_keys(self, keys: list[Any], admins: Sequence[str] = (), **settings: Any) -> None:
        places = Places.of(self.layout)
        local = access.local_key(places) or access.make_local_key(places)
        parsed = parse({**settings, "api_keys": keys, "admin_keys": admins})
        write_for_router(places.keys, access.render_keys(parsed, local))

    def workers(self) -> list[Path]:
        """Their folders under /proc."""
        found = subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True, text=True, check=True)
        return [Path("/proc", pid) for pid in found.stdout.split()]

    def peak_bytes(self) -> int:
        """The most memory that each worker has had, added up."""
        peaks = [(each / "status").read_text().partition("VmHWM:")[2].split()[0] for each in self.workers()]
        return 1024 * sum(map(int, peaks))

    def connect(self, port: int | None = None) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=60)

    def call(self, path: str = CHAT, body: Any = None, key: str = "", port: int | None = None, **headers: str) -> Reply:
        """POST a body (a dict as JSON, an iterator in chunks), or GET without one."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        with closing(self.connect(port)) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())


@contextmanager
def scratch_layout() -> Iterator[Layout]:
    with tempfile.TemporaryDirectory(prefix="router-") as name:  # short, for the socket's sake
        yield Layout(*(Path(name, part) for part in ("opt", "state", "cache", "run", "units")))


@contextmanager
def running(**settings: Any) -> Iterator[Router]:
    with scratch_layout() as layout:
        router = Router(layout, free_port())
        with serving(router, parse({"port": router.port, "local_port": free_port(), **settings})):
            yield router


@contextmanager
def serving(router: Router, settings: Settings) -> Iterator[None]:
    nginx, places = packages.find(), router.places
    assert nginx, "Install nginx and libnginx-mod-http-js (tests/apt-packages.txt)."
    for path, content in desired(places, settings, nginx).files.items():
        write_for_router(path, content)
    write_for_router(places.keys, access.render_keys(settings, access.make_local_key(places)))
    places.runtime.mkdir()
    user = pwd.getpwuid(os.geteuid()).pw_name
    command = [*launcher(places), nginx.binary, "-e", "stderr", "-g", f"user {user};", "-c", places.config]
    with subprocess.Popen(command) as process:
        router.pid = process.pid
        try:
            deadline = time.monotonic() + 20
            # The first worker can answer before the last has been started.
            workers = int(re.findall(r"worker_processes (\d+)", places.config.read_text())[0])
            while not service.running_stamp(places) or len(router.workers()) < workers:
                assert process.poll() is None and time.monotonic() < deadline, "nginx did not start"
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


def make_certificate(folder: Path, name: str = "llm", subject: str = "DNS:localhost") -> dict[str, str]:
    """A self-signed pair for localhost, as the router's two TLS settings."""
    certificate, key = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", "/CN=localhost", "-addext", f"subjectAltName={subject}"]
    subprocess.run([*command, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return {"tls_certificate": certificate, "tls_key": key}
