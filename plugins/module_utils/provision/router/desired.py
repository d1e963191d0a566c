"""The files that a set of settings calls for, and the checks on them that change nothing."""

from __future__ import annotations

import errno
import socket
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import digest, read_if_sound
from . import adopted_port
from .access import render_addresses, spare_of
from .certificate import read_pair
from .config import render_config, render_unit
from .packages import Nginx
from .places import Places
from .service import running_stamp
from .settings import Settings
from .sources import PROGRAM, SCRIPTS, read_sources


@dataclass(frozen=True)
class Desired:
    files: dict[Path, bytes]
    stamp: str  # FIXED-PROGRAM-ALL, with digests of what takes a restart and of everything

    def action(self, running: str | None) -> str | None:
        """What gets a router with that stamp to load these files; None if it need not."""
        if running is None:
            return "start"
        if running.partition("-")[0] != self.stamp.partition("-")[0]:
            return "restart"
        return None if running == self.stamp else "reload"


def desired(places: Places, settings: Settings, nginx: Nginx) -> Desired:
    settings = replace(settings, sources=settings.sources or read_sources())
    unit = render_unit(places, nginx)
    scripts = {places.home / name: settings.sources[name] for name in SCRIPTS}
    # A reload cannot move a port from one address to all of them, so new listeners take a restart.
    # Another launcher does not: it waits for the next start.
    fixed = digest([render_unit(places, nginx, launched=False), settings.listeners])
    stamp = f"{fixed}-{PROGRAM}-{digest([*scripts.values(), render_config(places, settings, nginx, '')])}"
    texts = {places.unit: unit, places.addresses: render_addresses(settings), **scripts}
    files = {path: text.encode() for path, text in texts.items()}
    if settings.tls_certificate:
        files[places.certificate] = read_pair(settings.tls_certificate, settings.tls_key)
    if settings.authorities:
        files[places.authorities] = settings.authorities.encode()
    config = render_config(places, settings, nginx, stamp)
    files[places.config] = (
        adopted_port.on_loopback_only(config, settings.public, settings.spare) if settings.port_is_lent else config
    ).encode()
    return Desired(files, stamp)


def check_with_nginx(places: Places, settings: Settings, nginx: Nginx) -> None:
    """Have nginx load the configuration, in a scratch folder because even its test mode writes files."""
    with tempfile.TemporaryDirectory(prefix="hearth-router-") as name:
        folder = Path(name)
        trial = Places(home=folder, spool=folder, runtime=folder, table=places.table, unit=folder / "unit")
        for path, content in desired(trial, settings, nginx).files.items():
            path.write_bytes(content)
        result = run([nginx.binary, "-t", "-q", "-e", "stderr", "-c", trial.config], check=False)
    if result.returncode:
        raise HearthError(
            "nginx refuses the router's configuration, so nothing was changed. It needs nginx 1.22 or later "
            f"and njs 0.7.9 or later, from one source. It says:\n{result.stderr.strip()}"
        )


def check_listeners(places: Places, settings: Settings) -> None:
    """Fail if a listener's address is not this host's, or another program has its port."""
    record = (read_if_sound(places.addresses) if running_stamp(places) else None) or {}
    ours = {record[name][1] for name in ("public", "local", "metrics") if record.get(name)}
    if running_stamp(places) and not record:  # its record is lost; a reload that cannot bind fails without harm
        ours = {listener.port for listener in settings.listeners}
    listeners = settings.listeners
    if record and adopted_port.lent_port(places.config):
        ours = (ours - {record["public"][1]}) | {spare_of(record).port}
    if settings.port_is_lent:
        listeners = [each for each in (*listeners, settings.spare) if each and each != settings.public]
        if settings.local_port in (settings.port, settings.metrics_port):
            raise HearthError("The router needs router_local_port while an adopted server runs. Give it a free port.")
    for listener in listeners:
        try:
            with socket.socket(socket.AF_INET6 if ":" in listener.address else socket.AF_INET) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(listener)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise HearthError(
                    f"The router cannot listen on {listener}: {error.strerror}. Use an address of this host."
                ) from error
            if listener.port not in ours:
                raise HearthError(
                    f"Another program listens on {listener} (`ss -ltnp` names it). Stop it, or choose another "
                    "router_port, router_metrics_port or router_local_port."
                ) from error
