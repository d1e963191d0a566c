"""Finding nginx and njs, and installing them without starting or touching the stock nginx service."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...base.system.os_release import os_release
from ...base.system.packages import api as packages
from ...base.system.packages.manager import Manager, Source, Transaction

ROOT = Path("/")
BINARY = "usr/sbin/nginx"
MODULES = ("usr/lib/nginx/modules/ngx_http_js_module.so", "usr/lib64/nginx/modules/ngx_http_js_module.so")
DEBIAN_NJS = "libnginx-mod-http-js"  # Debian 12 and later; Ubuntu 24.04, in universe
UPSTREAM_NJS = "nginx-module-njs"  # nginx.org's; Ubuntu 22.04 and RHEL 9 have none of their own
# As nginx's own installation guide lists them, and as its official container image pins them.
UPSTREAM_KEYS = (
    "573BFD6B3D8FBC641079A6ABABF5BD827BD9BF62",
    "8540A6F18833A80E9C1653A42FD21310B49F6B46",
    "9E9BE90EACBCDE69FE9B204CBCDCD8A38D88A2B3",
)
INSTALL_SECONDS = 900


class Nginx(NamedTuple):
    binary: Path
    module: Path


def find() -> Nginx | None:
    module = next((ROOT / each for each in MODULES if (ROOT / each).exists()), None)
    return Nginx(ROOT / BINARY, module) if module and (ROOT / BINARY).exists() else None


def expected() -> Nginx:
    """Where the packages will put them, for a dry run on a bare host."""
    return Nginx(ROOT / BINARY, ROOT / MODULES["rhel" in os_release().family])


def install(repository: str, scratch: Path, fingerprint: str = "") -> Nginx:
    """Install what is missing. `scratch` is a folder from which programs may run."""
    theirs = (ROOT / BINARY).exists()
    try:
        with _services_left_alone(scratch) as path:
            manager = packages.manager(INSTALL_SECONDS, {"PATH": path}, apt=("-o", f"DPkg::Path={path}"))
            manager.prepare()
            offered = [name for name in (DEBIAN_NJS, UPSTREAM_NJS) if manager.obtainable(name)]
            if not offered:
                manager.add_source(_upstream(theirs, repository, fingerprint))
            if theirs:
                _add_njs(manager, offered)
            else:
                manager.install(["nginx", [*offered, UPSTREAM_NJS][0]], "Mend the host's package sources.")
    finally:
        if not theirs and (ROOT / BINARY).exists():
            run(["systemctl", "disable", "nginx.service"], check=False)  # it would take port 80 at the next boot
    nginx = find()
    if nginx is None:
        raise HearthError(f"nginx and njs are installed, but /{BINARY} or the njs module is gone. Reinstall them.")
    return nginx


def obstacle(repository: str) -> str | None:
    """Why `install` would refuse to turn to nginx.org. Changes nothing."""
    release, theirs = os_release(), (ROOT / BINARY).exists()
    if find() or not ("rhel" in release.family or release.codename == "jammy"):
        return None
    try:
        _upstream(theirs, repository, "")
    except HearthError as error:
        return str(error) if len(packages.manager().lacking([DEBIAN_NJS, UPSTREAM_NJS])) == 2 else None
    return None


def _add_njs(manager: Manager, offered: list[str]) -> None:
    """Beside the user's own nginx."""
    name = next((name for name in offered if _leaves_nginx_alone(manager, name)), None)
    if not name:
        raise HearthError(
            "The router needs nginx's njs module, which can be installed only by upgrading or replacing the "
            f"nginx on this host. Install {DEBIAN_NJS} (or nginx.org's {UPSTREAM_NJS}) when that suits you."
        )
    link = ROOT / "etc/nginx/modules-enabled/50-mod-http-js.conf"
    was_linked = link.is_symlink()
    manager.commit(Transaction({name: None}))
    if not was_linked:
        link.unlink(missing_ok=True)  # Debian's package has just added itself to the user's configuration


def _leaves_nginx_alone(manager: Manager, name: str) -> bool:
    try:
        added, removed = manager.simulate(Transaction({name: None}))
    except HearthError:
        return False
    return not removed and not any(re.fullmatch(r"nginx(-(?!module)\S+)?", each) for each in added)


@contextmanager
def _services_left_alone(scratch: Path) -> Iterator[str]:
    """A PATH in which the two commands by which Debian's packages start and reload services do nothing.

    Unlike a policy-rc.d, this affects no other installation and leaves nothing in force if the run is killed.
    """
    make_folder(scratch)
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".apt-") as folder:
        for command in ("invoke-rc.d", "deb-systemd-invoke"):
            write_atomic(Path(folder, command), '#!/bin/sh\ncase " $* " in *" status "*) exit 3;; esac\n', 0o755)
        yield f"{folder}:/usr/sbin:/usr/bin:/sbin:/bin"


def _upstream(theirs: bool, repository: str, fingerprint: str) -> Source:
    """nginx.org's repository, for a distribution that has no njs of its own. Raises if it may not be added."""
    release, top = os_release(), repository.rstrip("/")
    on_rhel = bool(release.family & {"rhel", "fedora"})
    if not on_rhel and release.codename != "jammy":
        raise HearthError(
            f"apt offers neither {DEBIAN_NJS} nor {UPSTREAM_NJS}, and the router needs one. Check that "
            "`apt-get update` works and, on Ubuntu, that the universe component is enabled."
        )
    cause = "The router needs nginx's njs module, which this distribution does not package"
    fix = f"Install nginx and {UPSTREAM_NJS} as https://nginx.org/en/linux_packages.html says, then run again."
    if theirs:
        raise HearthError(f"{cause}, and nginx.org's packages would replace the nginx on this host. {fix}")
    if not repository:
        raise HearthError(f"{cause}, and router_nginx_repository is empty. {fix}")
    return Source(
        "hearth-nginx",
        "nginx.org",
        f"{top}/packages/centos/{release.version.partition('.')[0]}/$basearch" if on_rhel else f"{top}/packages/ubuntu",
        f"{top}/keys/nginx_signing.key",
        [fingerprint] if fingerprint else UPSTREAM_KEYS,
        ("router_nginx_repository", "router_nginx_key_fingerprint"),
        suite=f"{release.codename} nginx",
        options="module_hotfixes=true\n",
    )
