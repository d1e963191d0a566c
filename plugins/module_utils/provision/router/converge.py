"""Bringing the router to its settings. A dry run and a real one share one comparison."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...base import migration
from ...base.errors import HearthError
from ...base.files import has_content, locked, make_folder, read_if_sound, write_atomic
from ...base.layout import Layout
from ...base.system import accounts, systemd
from . import access, adopted_port, packages, service
from .desired import Desired, check_listeners, check_with_nginx, desired
from .keys import key_changes
from .outdated import OLD_PROGRAM, RESTART, needs_restart, runs_old_program
from .places import ACCOUNT, Places, hand_over, write_for_router
from .settings import Settings, parse

KEYS = "update the API keys"
STEPS = {
    "start": "Install or update the router",
    "reload": "Reload the router with its new program or settings, which closes callers' idle connections",
    "restart": "Restart the router, which refuses new connections while running requests get 30 s to finish",
}


@dataclass(frozen=True)
class Gap:
    """How the host differs from the settings."""

    role: str
    wanted: Desired
    packages: bool
    account: bool  # or the folder that it owns
    files: list[Path]
    keys: bool
    enable: bool
    action: str | None  # start, restart or reload

    def changes(self) -> list[str]:
        named = {
            "install nginx and njs": self.packages,
            f"set up the account {ACCOUNT}": self.account,
            **{f"write {path}": True for path in self.files},
            KEYS: self.keys,
            f"enable the {self.role}": self.enable,
            f"{self.action} the {self.role}": self.action,
        }
        return [name for name, needed in named.items() if needed]


def is_converged(layout: Layout, settings: Mapping[str, Any]) -> bool:
    """Whether `converge` would change nothing. Reads only, and starts no process."""
    places = Places.of(layout)
    return not _compare(places, _as_placed(places, parse(settings), ())).changes()


def planned(layout: Layout, settings: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """For a run's plan: the step that `converge` would be, if any, and the notices that go with it."""
    places = Places.of(layout)
    parsed = _as_placed(places, parse(settings), ())
    gap = _compare(places, parsed)
    if not gap.changes():
        return None, []
    notices = [f"KEYS: {change}" for change in key_changes(places, parsed)]
    if runs_old_program(layout):
        notices.append(f"{OLD_PROGRAM}.")
    if gap.action in (None, "reload") and needs_restart(layout):
        notices.append(f"RESTART: {RESTART}.")
    if gap.action:
        return STEPS[gap.action], notices
    return "Update the router's keys" if gap.changes() == [KEYS] else "Update the router", notices


def converge(
    layout: Layout, settings: Mapping[str, Any], check_mode: bool = False, adopted_ports: Collection[int] = ()
) -> dict[str, Any]:
    """Returns `changed`, `changes` (a phrase each) and `diff` (Ansible's before and after, without secrets)."""
    places = Places.of(layout)
    return converge_at(places, _as_placed(places, parse(settings), adopted_ports), layout.opt, check_mode)


def converge_at(places: Places, parsed: Settings, scratch: Path, check_mode: bool) -> dict[str, Any]:
    """The same for a router or a balancer. `scratch` is a folder from which programs may run."""
    gap = _compare(places, parsed)
    result = {"changed": bool(gap.changes()), "changes": gap.changes(), "diff": _diff(places, parsed, gap)}
    if gap.action:
        check_listeners(places, parsed)
    if gap.changes() and not check_mode:
        make_folder(places.table.parent)
        with locked(places.lock):
            _apply(places, parsed, scratch)
    return result


def _as_placed(places: Places, settings: Settings, adopted_ports: Collection[int]) -> Settings:
    """The router begins aside where an adopted server has its port. From then on only a change moves the port."""
    lent = adopted_port.lent_port(places.config)
    if lent != settings.port and settings.port in adopted_ports:
        record = read_if_sound(places.addresses) if service.running_stamp(places) else None
        if not (record and record["public"][1] == settings.port) and adopted_port.is_taken(settings.public):
            lent = settings.port
    return replace(settings, port_is_lent=lent == settings.port)


def _compare(places: Places, settings: Settings) -> Gap:
    nginx = packages.find()
    wanted = desired(places, settings, nginx or packages.expected())
    running, local, account = service.running_stamp(places), access.local_key(places), accounts.find(ACCOUNT)
    return Gap(
        role=places.role,
        wanted=wanted,
        packages=nginx is None,
        account=not (account and places.spool.is_dir() and places.spool.stat().st_uid == account.pw_uid),
        files=[path for path, content in wanted.files.items() if not has_content(path, content)],
        keys=local is None or not has_content(places.keys, access.render_keys(settings, local)),
        enable=not service.is_enabled(places.unit),
        action=wanted.action(running),
    )


def _apply(places: Places, settings: Settings, scratch: Path) -> None:
    nginx = packages.find() or packages.install(settings.nginx_repository, scratch, settings.nginx_key_fingerprint)
    gap = _compare(places, settings)
    if gap.files:
        check_with_nginx(places, settings, nginx)
    if gap.account:
        _set_up_account(places)
    # Keys come before a listener opens to the network, and go only after it has closed.
    if gap.keys and (settings.api_keys or not places.keys.exists()):
        _write_keys(places, settings)
    if gap.files or gap.action:
        _load(places, gap)
    if gap.keys and not settings.api_keys:
        _write_keys(places, settings)
    if gap.enable:
        service.systemctl(places, "enable")
    if not settings.tls_certificate:
        places.certificate.unlink(missing_ok=True)
    for name in migration.TLS_FILES:
        (places.home / name).unlink(missing_ok=True)


def _set_up_account(places: Places) -> None:
    if not accounts.find(ACCOUNT):
        accounts.create(ACCOUNT)
    make_folder(places.spool)
    places.spool.chmod(0o700)
    shutil.chown(places.spool, ACCOUNT, ACCOUNT)
    for path in (places.table, places.metrics):
        hand_over(path)


def _write_keys(places: Places, settings: Settings) -> None:
    local = access.local_key(places) or access.make_local_key(places)
    write_for_router(places.keys, access.render_keys(settings, local))


def _load(places: Places, gap: Gap) -> None:
    """Write the files and have the router take them. If it does not, it goes back to those that it ran on."""
    before = {path: path.read_bytes() for path in gap.files if path.exists()}
    verb = "restart" if gap.action == "start" else gap.action  # a router that hangs counts as started
    try:
        _write(places, {path: gap.wanted.files[path] for path in gap.files}, verb)
        service.wait_for(places, gap.wanted.stamp if verb else None)
    except (HearthError, OSError) as error:
        if gap.action == "start" or not before:
            raise
        with suppress(HearthError, OSError):
            _write(places, before, verb)
            service.wait_for(places, None)
            error = HearthError(f"{error}\nThe {places.role} runs on its earlier configuration.")
        raise error


def _write(places: Places, files: Mapping[Path, bytes], verb: str | None) -> None:
    for path, content in files.items():
        if path == places.unit:
            write_atomic(path, content)
        else:
            write_for_router(path, content)
    if places.unit in files or verb == "restart":
        systemd.systemctl("daemon-reload")
    if verb:
        service.systemctl(places, verb)


def _diff(places: Places, settings: Settings, gap: Gap) -> dict[str, str]:
    """A new file is only named: a first run would otherwise print pages of nginx configuration."""
    before, after = "", "".join(f"router: {change}\n" for change in gap.changes())
    after += "".join(f"router: {change}\n" for change in key_changes(places, settings))
    for path in (places.config, places.unit):
        if path in gap.files and path.exists():
            before += path.read_text(encoding="utf-8", errors="replace")
            after += gap.wanted.files[path].decode()
    return {"before": before, "after": after}
