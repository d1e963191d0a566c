"""A balancer's nginx and its prober in front of some routers, on loopback and without systemd."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.base.files import read_if_sound
from ansible_collections.hearth.sglang.plugins.module_utils.provision.balancer import install, prober
from ansible_collections.hearth.sglang.plugins.module_utils.provision.balancer.hosts import Host, ProberPlaces
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import write_for_router

from tests.integration.router.rig import Router, free_port, scratch_layout, serving


class Balancer(Router):
    prober: subprocess.Popen

    @property
    def table(self) -> dict[str, Any]:
        return read_if_sound(self.places.table) or {"hosts": {}, "choices": {}}

    def problems(self) -> dict[str, str]:
        return {host["name"]: host["problem"] for host in self.table["hosts"].values()}

    def await_ready(self, alias: str, names: str | list[str]) -> None:
        """Until the prober has exactly these hosts ready for the alias."""
        deadline = time.monotonic() + 30
        while True:
            table = self.table
            ready = table["choices"].get(alias, {"first": []})["first"]
            if table["hosts"] and sorted(table["hosts"][each]["name"] for each in ready) == sorted(names):
                return
            assert time.monotonic() < deadline, table
            time.sleep(0.02)


@contextmanager
def balancing(
    routers: Mapping[str, Router], tls: bool = False, tls_ca: str = "", **settings: Any
) -> Iterator[Balancer]:
    """`tls` says that the routers have it."""
    hosts = [Host(name, "127.0.0.1", router.port, tls) for name, router in routers.items()]
    with scratch_layout() as layout:
        places = ProberPlaces(layout)
        balancer = Balancer(layout, free_port(), role="balancer")
        parsed, names = install.settings_of({"settings": {"port": balancer.port, **settings}, "tls_ca": tls_ca}, hosts)
        write_for_router(places.hosts, install.render_hosts(hosts, names))
        code = f"import sys; from {prober.__name__} import main; main(sys.argv[1])"
        command = [sys.executable, "-c", code, json.dumps(layout.to_dict())]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with serving(balancer, parsed), subprocess.Popen(command, env=environment) as balancer.prober:
            try:
                yield balancer
            finally:
                balancer.prober.kill()
