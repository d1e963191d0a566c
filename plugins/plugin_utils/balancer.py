"""A balancer's settings, from its own variables and those of the routers behind it."""

from __future__ import annotations

import base64
import io
import re
import zipfile
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from ..module_utils.base.errors import HearthError
from ..module_utils.provision.balancer.hosts import Host
from ..module_utils.provision.balancer.install import in_own_words
from ..module_utils.provision.router import settings as router
from ..module_utils.provision.router.access import WILDCARDS
from .inventory.problems import Problems
from .inventory.variables import Variables
from .settings import HOST_CODE, Settings

Values = Mapping[str, Any]  # a role's variables, without their prefix
# What the balancer does as the first of its routers does.
FROM_A_ROUTER = (
    *("api_keys", "cors_origins", "max_body_mb", "max_requests_per_key", "timeout", "access_log"),
    *("nginx_repository", "nginx_key_fingerprint"),
)
PROBER_CODE = ("base", "model", "sglang", "provision/router", "provision/balancer")
PROBER_ENTRY = "import sys\n\nfrom hearth.provision.balancer.prober import main\n\nmain(sys.argv[1])\n"


def wanted(task_vars: Mapping[str, Any], templar: Any) -> dict[str, Any]:
    """The `settings` of nginx, the `hosts` and `tls_ca`. Raises HearthError for a mistake that takes no host to see."""
    own = Settings(task_vars, templar).role("balancer")
    names = task_vars["groups"].get(own["group"])
    if not names:
        raise HearthError(f"The inventory has no host in the group {own['group']}, which balancer_group names.")
    routers = {}
    for name in names:
        try:
            routers[str(name)] = Settings(task_vars["hostvars"][name], templar).role("router")
            router.parse(routers[name])
        except HearthError as error:
            raise HearthError(f"The balancer takes its settings from the router of {name}. {error}") from None
    variables = Variables(task_vars, templar, Problems())
    here = str(task_vars["inventory_hostname"])
    return resolve(own, routers, {name: variables.node_address(name) or name for name in (here, *routers)}, here)


def check(names: Iterable[str], task_vars: Mapping[str, Any], templar: Any) -> None:
    """From another host's task: raise the first mistake of any of these balancers."""
    hostvars = task_vars["hostvars"]
    for name in names:
        try:
            wanted(ChainMap({"hostvars": hostvars}, hostvars[name]), templar)
        except HearthError as error:
            raise HearthError(f"Nothing was changed, because the balancer {name} cannot work. {error}") from None


def describe(found: Mapping[str, Any]) -> str:
    """For validate.yml, from what `wanted` returns."""

    def url(address: str, port: int, tls: object) -> str:
        return f"{'https' if tls else 'http'}://{router.Listener(address, port)}"

    own = found["settings"]
    hosts = [f"{each['name']} ({url(each['address'], each['port'], each['tls'])})" for each in found["hosts"]]
    return f"{url(own['listen'], own['port'], own['tls_certificate'])} for {', '.join(hosts)}"


def resolve(own: Values, routers: Mapping[str, Values], addresses: Mapping[str, str], here: str) -> dict[str, Any]:
    """The same from plain values. `addresses` has those of the routers' hosts and of `here`, the balancer's."""
    parsed = {name: router.parse(values) for name, values in routers.items()}
    _require_same_keys(parsed)
    first = next(iter(routers.values()))
    secure = next((each for each in parsed.values() if each.tls_certificate), router.Settings())
    settings = {
        **{name: first[name] for name in FROM_A_ROUTER if name in first},
        **{name: own[name] for name in ("port", "max_large_requests", "metrics_port", "metrics_listen")},
        "listen": own["listen"] or _as_open_as(parsed),
        "allow_open": all(each.allow_open for each in parsed.values()),
        "max_requests": min(sum(each.max_requests for each in parsed.values()), router.RANGES["max_requests"][1]),
        "tls_certificate": own["tls_certificate"],
        "tls_key": own["tls_key"],
    }
    if not (own["tls_certificate"] or own["tls_key"]):  # callers' keys get no less protection than at the routers
        settings.update(tls_certificate=secure.tls_certificate, tls_key=secure.tls_key)
    if found := router.mistakes(settings):
        raise HearthError(in_own_words("\n".join(found)))
    if not re.fullmatch(r"(/.*)?", own["tls_ca"]):
        raise HearthError("balancer_tls_ca must be the absolute path of a PEM file on the balancer.")
    if here in parsed:
        _require_free_ports(own, parsed[here])
    hosts = [_host(name, each, addresses[name], addresses[here]) for name, each in parsed.items()]
    return {"settings": settings, "hosts": [asdict(host) for host in hosts], "tls_ca": own["tls_ca"]}


def _require_same_keys(routers: Mapping[str, router.Settings]) -> None:
    first, *others = routers
    for name in others:
        if set(routers[name].api_keys) != set(routers[first].api_keys):
            raise HearthError(
                f"{first} and {name} have different router_api_keys, so a caller's key would work only on some of its "
                "requests. Give all hosts behind a balancer the same, and limit a key with its `aliases`."
            )


def _as_open_as(routers: Mapping[str, router.Settings]) -> str:
    """The address that the routers listen on, if it means the same on every machine."""
    addresses = {each.listen for each in routers.values()}
    if addresses <= set(WILDCARDS) or addresses == {router.LOOPBACK}:
        return min(addresses)
    raise HearthError(
        "The routers listen on chosen addresses, so choose the balancer's too. Set balancer_listen to one of its own, "
        "or to 0.0.0.0 for all."
    )


def _require_free_ports(own: Values, beside: router.Settings) -> None:
    for name in ("port", "metrics_port"):
        if own[name] in [listener.port for listener in beside.listeners]:
            raise HearthError(f"balancer_{name} is {own[name]}, which the router on this host has. Choose another.")


def _host(name: str, settings: router.Settings, address: str, own_address: str) -> Host:
    if settings.public.is_loopback and address != own_address:
        raise HearthError(
            f"The router of {name} listens on {settings.listen}, where the balancer cannot reach it. "
            "Set router_listen: 0.0.0.0, and router_api_keys."
        )
    if settings.listen not in WILDCARDS:
        address = settings.listen
    elif not re.fullmatch(r"[\w.:\[\]-]+", address):
        raise HearthError(f"The address of {name} is {address!r}. Set sglang_node_address to a name or an IP address.")
    return Host(name, address.strip("[]"), settings.port, bool(settings.tls_certificate))


def prober_program() -> str:
    """A zip file that Python can run, in base64. The same code gives the same bytes."""
    files = {"__main__.py": PROBER_ENTRY.encode(), "hearth/__init__.py": b"", "hearth/provision/__init__.py": b""}
    for folder in PROBER_CODE:
        for path in sorted((HOST_CODE / folder).rglob("*.py")):
            files[f"hearth/{path.relative_to(HOST_CODE)}"] = path.read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return base64.b64encode(buffer.getvalue()).decode()
