"""Bringing a balancer to its settings: a second instance of the router, and its prober."""

from __future__ import annotations

import base64
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import has_content, write_atomic
from ...base.layout import Layout
from ...base.system import systemd
from ..router import access, certificate, example, service
from ..router.config import system_python
from ..router.converge import converge_at
from ..router.places import write_for_router
from ..router.settings import Settings, parse
from .hosts import Host, ProberPlaces
from .probe import probes_of
from .reach import reach, require_no_host_lost

SYSTEM_AUTHORITIES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
OWN_VARIABLES = re.compile(r"\brouter_(?=(listen|port|tls_\w+|metrics_\w+|max_large_requests)\b)")


def converge(layout: Layout, request: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    """`request` has the router's `settings`, the `hosts`, `tls_ca`, and the prober's `program` in base64.

    Returns what the router's `converge` does and, unless this is a dry run, what `reach` does.
    """
    places, hosts = ProberPlaces(layout), [Host(**each) for each in request["hosts"]]
    try:
        settings, shared_names = settings_of(request, hosts)
        if not check_mode:
            probes = probes_of(hosts, settings.authorities, shared_names)
            require_no_host_lost(places, probes, access.digests(settings)["clients"])
        result = converge_at(places.balancer, settings, layout.opt, check_mode)
    except HearthError as error:
        raise HearthError(in_own_words(str(error))) from error
    files = {
        places.hosts: render_hosts(hosts, shared_names).encode(),
        places.program: base64.b64decode(request["program"]),
        places.unit: render_unit(places, layout).encode(),
    }
    stale = {path: content for path, content in files.items() if not has_content(path, content)}
    is_up = systemd.show([places.unit.name])[places.unit.name]["ActiveState"] == "active"
    started = 0.0
    if stale or result["changed"] or not is_up or not service.is_enabled(places.unit):
        result["changes"] += [*(f"write {path}" for path in stale), "restart the prober"]
        result["changed"] = True
        if not check_mode:
            started = _start_prober(places, stale)
    return result if check_mode else {**result, **reach(places, hosts, started)}


def in_own_words(message: str) -> str:
    """The router's checks name the router's variables."""
    message = re.sub(r", (\w+) (or|and) (\(with TLS\) )?router_local_port", r" \2 \1", message)  # it has no such port
    return OWN_VARIABLES.sub("balancer_", message)


def settings_of(request: Mapping[str, Any], hosts: Sequence[Host]) -> tuple[Settings, list[str]]:
    """nginx's settings, and the names in the balancer's certificate, which a host's may have too."""
    settings = replace(parse(request["settings"]), hosts=tuple(sorted(host.id for host in hosts)))
    if not any(host.tls for host in hosts):
        return settings, []
    certificate.read_pair(settings.tls_certificate, settings.tls_key)
    authorities = _authorities(request["tls_ca"], settings.tls_certificate)
    return replace(settings, authorities=authorities), example.names_in(settings.tls_certificate)


def render_hosts(hosts: Sequence[Host], shared_names: Sequence[str]) -> str:
    record = {"format": 1, "hosts": [asdict(host) for host in hosts], "shared_names": shared_names}
    return json.dumps(record, indent=1) + "\n"


def render_unit(places: ProberPlaces, layout: Layout) -> str:
    """It runs as root, to read the operator's TLS key."""
    command = [system_python(), "-I", str(places.program), json.dumps(layout.to_dict())]
    return f"""# Written by hearth.sglang. Changes are undone by the next run.
[Unit]
Description=hearth.sglang balancer's health checks
After=network.target
RequiresMountsFor={systemd.quote(str(places.balancer.home))}
StartLimitIntervalSec=0

[Service]
ExecStart={systemd.command_line(command)}
SyslogIdentifier={places.unit.stem}
Restart=always
RestartSec=1
OOMScoreAdjust=-900
CapabilityBoundingSet=CAP_CHOWN CAP_DAC_OVERRIDE
NoNewPrivileges=yes
ProtectSystem=yes
PrivateDevices=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK

[Install]
WantedBy=multi-user.target
"""


def _authorities(named: str, own_certificate: str) -> str:
    """Who may have signed the hosts' certificates, in PEM."""
    if named:
        found = _certificates(named)
        if not found:
            raise HearthError(f"{named} holds no PEM certificate. balancer_tls_ca names the hosts' authorities.")
        return "".join(found)
    found = [each for each in _certificates(own_certificate) if _is_self_signed(each)]
    for path in filter(os.path.isfile, SYSTEM_AUTHORITIES):
        found += _certificates(path)
    if not found:
        raise HearthError("This machine trusts no authority. Name those of the hosts' certificates in balancer_tls_ca.")
    return "".join(found)


def _certificates(path: str) -> list[str]:
    """The file may also hold a private key, which is left out."""
    try:
        text = Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise HearthError(f"Cannot read {path}: {error.strerror}. balancer_tls_ca names a file here.") from error
    return [f"{each}\n" for each in CERTIFICATE.findall(text)]


def _is_self_signed(pem: str) -> bool:
    subject, issuer = run(["openssl", "x509", "-noout", "-subject_hash", "-issuer_hash"], stdin=pem).stdout.split()
    return subject == issuer


def _start_prober(places: ProberPlaces, files: Mapping[Path, bytes]) -> float:
    """Returns when. It is stopped first, so that an interrupted run leaves no old one beside files that look new."""
    systemd.systemctl("stop", places.unit.name, check=False)
    stopped = time.time()
    for path, content in files.items():
        if path == places.unit:
            write_atomic(path, content)
        else:
            write_for_router(path, content)
    systemd.systemctl("daemon-reload")
    systemd.systemctl("enable", "--now", places.unit.name)
    return stopped
