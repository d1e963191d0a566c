"""Filling in the router's nginx configuration, and its systemd unit."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from string import Template

from ...base.errors import HearthError
from ...base.files import digest
from ...sglang import labels, replicas, routes
from .packages import Nginx
from .places import ACCOUNT, Places
from .settings import Listener, Settings

RETRY_AFTER_SECONDS = 5
KEEPALIVE = "30s:10s:3"  # idle time, interval and probes. Their minute is also files/listen.py's limit.
ACCESS_LOG = "access_log syslog:server=unix:/dev/log,tag=hearth_%s,nohostname calls;"
OVER_LIMIT = "The caller $hearth_caller is at its limit of requests in flight, $hearth_over_limit. Try again shortly."
FILES = ("home", "runtime", "spool", "script", "table", "keys", "metrics", "cards", "out_of_service", "draining")


class _Text(Template):
    delimiter = "%"  # nginx has the dollar


UNIT = _Text("""# Written by hearth.sglang. Changes are undone by the next run.
[Unit]
Description=hearth.sglang %role
After=network.target
RequiresMountsFor="%home"
StartLimitIntervalSec=0

[Service]
User=%account
Group=%account
# Through env, so that SELinux does not hold it to the stock web server's ports and folders.
ExecStart=/usr/bin/env %program -e stderr -c "%config"
SyslogIdentifier=%name
ExecReload=/bin/sh -c "kill -HUP $MAINPID"
KillSignal=SIGQUIT
KillMode=mixed
TimeoutStopSec=30
Restart=always
RestartSec=1
RuntimeDirectory=%name
RuntimeDirectoryMode=0700
LimitNOFILE=65536
LimitCORE=0
AmbientCapabilities=CAP_NET_BIND_SERVICE
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
PrivateDevices=yes
ReadWritePaths="%spool"
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX

[Install]
WantedBy=multi-user.target
""")


def render_config(places: Places, settings: Settings, nginx: Nginx, stamp: str) -> str:
    """The running router answers with `stamp`, which tells what it has loaded."""
    no_key = _error(401, "invalid_api_key", "The API key is missing or wrong. Send it as Authorization: Bearer KEY.")
    check_stranger = "" if settings.allow_open else _check_stranger()
    dead = _error(502, "engine_unavailable", "The engine is not answering. Try again shortly.")
    silent = _error(504, "engine_timeout", f"The engine sent nothing for {settings.timeout} seconds.")
    not_running = _error(503, "model_unavailable", "The model is not running now. Try again shortly.")
    return _Text(settings.sources["nginx.conf"]).substitute(
        {name: _path(getattr(places, name)) for name in FILES},
        **_holding(places, settings, not_running),
        **_balancing(places, settings, dead=dead, silent=silent, no_host=not_running),
        aliases="return 404;" if settings.hosts else "js_content health.aliases;",
        replica_header=replicas.HEADER,
        replica_variable=replicas.HEADER.lower().replace("-", "_"),
        maps=_maps(places, settings),
        cors=settings.sources["cors.conf"].rstrip() if settings.cors_origins else "",
        check_stranger=check_stranger,
        services=_services(settings) if settings.admin_keys else "",
        socket=_path(places.socket),
        module=_path(nginx.module),
        stamp=stamp,
        connections=4096 + 4 * settings.max_requests,
        access_log=ACCESS_LOG % places.role if settings.access_log else "",
        callers=_callers(places, settings),
        labels_header=labels.HEADER,
        retry=RETRY_AFTER_SECONDS,
        timeout=settings.timeout,
        body=settings.max_body_mb,
        requests=settings.max_requests,
        large=settings.max_large_requests,
        listen="\n        ".join(_public_listen(places, settings)),
        paths="|".join(routes.FOR_CALLERS),
        check_key=f'if ($hearth_caller = "") {{ {no_key} }}',
        wrong_method=_error(405, "method_not_allowed", "This route takes POST."),
        not_found=_error(404, "unknown_url", "The router passes inference routes only, such as /v1/chat/completions."),
        too_large=_error(413, "request_too_large", f"The body is larger than the limit of {settings.max_body_mb} MiB."),
        busy=_error(429, "too_many_requests", "Too many requests are in flight. Try again shortly."),
        over_limit=_error(429, "too_many_requests", OVER_LIMIT),
        broken=_error(500, "router_error", "The router failed. Its journal has the cause."),
        dead=dead,
        silent=silent,
        not_running=not_running,
        metrics_server=_metrics(settings, check_stranger),
    )


def _callers(places: Places, settings: Settings) -> str:
    text = _Text(settings.sources["callers.conf"].rstrip())
    return text.substitute(runtime=_path(places.runtime), labels_header=labels.HEADER, caller_label=labels.CALLER)


def _check_stranger() -> str:
    message = (
        "This router has no keys, so it answers only to loopback names such as 127.0.0.1, and only to web pages in "
        "router_cors_origins. Set router_api_keys, or router_allow_open."
    )
    return f'if ($hearth_welcome = "") {{ {_error(403, "foreign_host_or_origin", message)} }}'


def _metrics(settings: Settings, check_stranger: str) -> str:
    """The port takes no key. Giving it an address beyond loopback is what opens it to other names."""
    if not settings.metrics:
        return ""
    check = check_stranger if settings.metrics.is_loopback else ""
    text = _Text("\n" + settings.sources["metrics.conf"])
    return text.substitute(listen=_listen(settings.metrics), check_stranger=check, engine_metrics=routes.METRICS)


def _maps(places: Places, settings: Settings) -> str:
    origins = "".join(f'        "~^{re.escape(origin)}\\z" $http_origin;\n' for origin in settings.cors_origins)
    cors = f'    map $http_origin $hearth_origin {{\n{origins}        default "";\n    }}\n'
    tls = f'    map "" $hearth_certificate {{ default "{_path(places.certificate)}"; }}\n'
    return cors + (tls if settings.tls_certificate else "")


def _services(settings: Settings) -> str:
    refusal = _error(401, "invalid_api_key", "This route takes one of router_admin_keys, as Authorization: Bearer KEY.")
    text = _Text(settings.sources["services.conf"])
    return text.substitute(no_admin_key=refusal, body=settings.max_body_mb, requests=settings.max_requests)


def _holding(places: Places, settings: Settings, not_back: str) -> dict[str, str]:
    """Held callers count under the other limits too, so they get at most half: other aliases must go on serving."""
    values = {
        "hold_script": _path(places.hold_script),
        "hold_socket": _path(places.hold_socket),
        "hold_timeout": settings.hold_timeout,
        "hold_patience": settings.hold_timeout + 5,
        "held": min(settings.max_held_requests, max(1, settings.max_requests // 2)),
        "held_large": min(settings.max_held_large_requests, max(1, settings.max_large_requests // 2)),
        "not_back": not_back,
    }
    parts = {"hold_server": "hold.conf", "hold_caller": "hold-caller.conf"}
    return {part: _Text(settings.sources[name]).substitute(values).rstrip() for part, name in parts.items()}


def _balancing(places: Places, settings: Settings, **refusals: str) -> dict[str, str]:
    """What makes this instance a balancer. nginx gives a server 160 places in its hash ring for each unit of weight."""
    parts = {"hosts_server": "hosts.conf", "hosts_caller": "hosts-caller.conf"}
    if not settings.hosts:
        return dict.fromkeys(parts, "")
    sockets = [f'"unix:{_path(places.runtime)}/host-{host}.sock"' for host in settings.hosts]
    values = {
        **refusals,
        "servers": "\n        ".join(f"server {each} max_fails=0 weight=16;" for each in sockets),
        "listen": "\n        ".join(f"listen {each} backlog=4096;" for each in sockets),
        "patience": settings.timeout + 5,  # so that the timeout behind the socket comes first
        "authorities": "",
    }
    if settings.authorities:  # the digest makes a change of the file a change of the configuration
        directive = f'proxy_ssl_verify on; proxy_ssl_trusted_certificate "{_path(places.authorities)}";'
        values["authorities"] = f"{directive}  # {digest(settings.authorities)}"
    return {part: _Text(settings.sources[name]).substitute(values).rstrip() for part, name in parts.items()}


def system_python() -> str:
    return "/usr/bin/python3" if Path("/usr/bin/python3").exists() else sys.executable


def launcher(places: Places) -> list[Path | str]:
    """The words that come before nginx's command."""
    return [system_python(), "-I", places.launcher, places.opened]


def render_unit(places: Places, nginx: Nginx, launched: bool = True) -> str:
    def escaped(word: Path | str) -> str:
        return _path(word).replace("%", "%%")

    before = launcher(places) if launched else []
    program = " ".join(f'"{escaped(word)}"' for word in [*before, nginx.binary])
    paths = {name: escaped(getattr(places, name)) for name in ("home", "config", "spool")}
    return UNIT.substitute(paths, program=program, account=ACCOUNT, role=places.role, name=f"hearth-{places.role}")


def check_folder(folder: str) -> None:
    """Raise HearthError if the router's files cannot be under it."""
    _path(folder)


def _public_listen(places: Places, settings: Settings) -> list[str]:
    keepalive = f" so_keepalive={KEEPALIVE}"
    if not settings.tls_certificate:
        return [_listen(settings.public, keepalive)]
    return [
        _listen(settings.public, f" ssl{keepalive}"),
        *([_listen(settings.local)] if settings.local else []),
        "ssl_certificate $hearth_certificate;",  # a variable has nginx read the file for each handshake
        "ssl_certificate_key $hearth_certificate;",
        "ssl_protocols TLSv1.2 TLSv1.3;",
        "ssl_session_cache shared:sessions:4m;",
    ]


def _listen(listener: Listener, options: str = "") -> str:
    return f"listen {listener}{options} backlog=4096{' ipv6only=off' if listener.address == '::' else ''};"


def _error(status: int, code: str, message: str) -> str:
    """The directives that refuse a request. files/errors.js gives the body the shape that suits the route."""
    return f'set $hearth_problem "{status} {code} {message}"; return {status} $hearth_refusal;'


def _path(path: Path | str) -> str:
    if re.search(r'[$"\\\x00-\x1f]', str(path)):
        raise HearthError(f'nginx cannot use the path {str(path)!r}. Choose a hearth_state_dir without $, " or \\.')
    return str(path)
