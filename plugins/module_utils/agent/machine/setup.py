"""The service account, our folders, and the guard that lets the host look after itself."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import re
import sys
import time
import zipfile
from pathlib import Path

from ...base import ownership
from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import flush, has_content, make_folder, sync_folder, write_atomic
from ...base.layout import (
    CHECKSUMS,
    GUARD_UNIT,
    RESTORE_UNIT,
    SERVICE_USER,
    SHUTDOWN_UNIT,
    VERIFY_CODE,
    Layout,
    agent_command,
)
from ...base.system import accounts
from ...base.system.systemd import command_line, quote, show, systemctl
from ...model.config import HostConfig
from ...provision.router.places import UNIT as ROUTER_UNIT
from . import disk, roots
from .config import CONFIG, CONFIG_COPY, stored_config

NEEDRESTART = Path("/etc/needrestart/conf.d/hearth-sglang.conf")
_HEADER = "# Written by hearth.sglang.\n"
_ENTRY = """\
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
from hearth.agent.main import main

sys.exit(main(sys.argv[1:]))
"""
_CODE = ownership.named(
    r"main\.py|__pycache__/(main\.[\w-]+\.pyc)?",
    r"answer\.sh",  # of 0.2.0
    CHECKSUMS,
    r"hearth/(\w+/)*(\w+\.py|\w+\.[\w-]+\.pyc)?",
)


def _files(config: HostConfig) -> dict[Path, str]:
    layout = config.layout
    mounts = " ".join(quote(str(path)) for path in (layout.opt, layout.state, layout.cache))

    def unit(description: str, service: str, *words: str) -> str:
        return (
            f"{_HEADER}[Unit]\nDescription={description}\nRequiresMountsFor={mounts}\nStartLimitIntervalSec=0\n"
            "After=network.target nvidia-persistenced.service nvidia-fabricmanager.service docker.service\n\n"
            f"[Service]\nExecStart={command_line(agent_command(layout, *words))}\n{service}"
        )

    return {
        layout.units / GUARD_UNIT: unit(
            "Restore and watch the committed SGLang generation",
            "Restart=always\nRestartSec=1\nOOMScoreAdjust=-900\n\n[Install]\nWantedBy=multi-user.target\n",
            "guard",
        ),
        # Units stop in the reverse of their order. servers.name_units adds the engines to it.
        layout.units / SHUTDOWN_UNIT: (
            f"{_HEADER}[Unit]\nDescription=Let SGLang's requests finish before a shutdown\nRequiresMountsFor={mounts}\n"
            f"After=network.target {ROUTER_UNIT} docker.service\nBefore={GUARD_UNIT}\n\n"
            "[Service]\nType=oneshot\nRemainAfterExit=yes\n"
            f"ExecStop={command_line(agent_command(layout, 'shutdown'))}\n"
            f"TimeoutStopSec={config.drain_notice + config.drain_timeout + 30:.0f}\n\n"
            f"[Install]\nWantedBy={GUARD_UNIT}\n"
        ),
        layout.units / "hearth-rollback.service": unit("Go back one SGLang generation", "Type=oneshot\n", "rollback"),
        layout.units / "hearth-rollback@.service": unit(
            "Go back to SGLang generation %i", "Type=oneshot\nEnvironment=HEARTH_GENERATION=%i\n", "rollback"
        ),
        layout.units / RESTORE_UNIT: unit("Bring up the committed SGLang generation", "Type=oneshot\n", "restore"),
        NEEDRESTART: (
            _HEADER + "# A library update must not restart a server under its callers.\n"
            "$nrconf{override_rc}{qr(^(sglang|hearth)-.*\\.service$)} = 0;\n"
        ),
        **dict.fromkeys((CONFIG, CONFIG_COPY), json.dumps(config.to_dict(), indent=1) + "\n"),
    }


def own_files(config: HostConfig) -> dict[Path, str]:
    """Those outside the roots, with their text. The host's settings are not among them."""
    return {path: text for path, text in _files(config).items() if path not in (CONFIG, CONFIG_COPY)}


def keep_copy(layout: Layout, path: Path, name: str) -> None:
    if content := disk.read(path):
        write_atomic(layout.edited / f"host.{name}.{time.time():.0f}", content, 0o600)


def keep_if_edited(layout: Layout, path: Path, text: str) -> None:
    """Ahead of replacing or removing one of these files, which we would have written as `text`."""
    if not has_content(path, text):
        keep_copy(layout, path, path.name)


def _keep_edited_code(layout: Layout) -> None:
    for version in _versions(layout.opt / "agent"):
        sums = disk.read(version / CHECKSUMS)
        for path in version.glob("hearth/**/*.py"):
            if sums and _checksum(version, path).encode() not in sums:
                keep_copy(layout, path, ".".join(path.relative_to(version.parent).parts))


def problems(config: HostConfig) -> list[str]:
    """Why the host cannot be set up as asked."""
    found = roots.problems(config.layout)
    user = accounts.find(SERVICE_USER)
    if user and accounts.FIRST_LOGIN_UID <= user.pw_uid < 60000:
        found.append(
            f"The account {SERVICE_USER} is an ordinary login (uid {user.pw_uid}): systemd would delete its shared "
            f"memory at each logout and crash the engine. Rename it (usermod -l), so that a system account can be made."
        )
    before = stored_config()
    if before and (before.layout.state / "state.json").exists():
        for name in ("opt", "state", "cache"):
            old, new = getattr(before.layout, name), getattr(config.layout, name)
            if old != new:
                found.append(
                    f"hearth_{name}_dir is {new}, but this host's releases use {old}. Set it back; to use another "
                    f"disk, move the folder's content there and bind-mount it at {old}."
                )
    return found


def require_no_problems(config: HostConfig) -> None:
    if found := problems(config):
        raise HearthError(" ".join(found))


def installed_agent(layout: Layout) -> str | None:
    link = layout.opt / "agent/current"
    return os.readlink(link) if (link / "main.py").exists() else None


def is_installed(config: HostConfig, agent: str) -> bool:
    if not accounts.find(SERVICE_USER) or installed_agent(config.layout) != agent:
        return False
    version = config.layout.opt / "agent" / agent
    if version not in Path(__file__).parents and not _is_sound(version):  # a task verifies it before running it
        return False
    if not all(has_content(path, text) for path, text in _files(config).items()):
        return False
    guard = show([GUARD_UNIT])[GUARD_UNIT]
    return guard["UnitFileState"] == "enabled" and guard["ActiveState"] in ("active", "activating")


def install(config: HostConfig, agent: str, archive: str) -> None:
    """`archive` is the host-side package as a zip file in base64, and `agent` its digest."""
    require_no_problems(config)
    layout, before = config.layout, stored_config()
    roots.claim(layout)
    if not accounts.find(SERVICE_USER):
        accounts.create(SERVICE_USER, str(layout.cache))
    for folder in (layout.cache, layout.run):
        folder.mkdir(parents=True, exist_ok=True)
    _keep_edited_code(layout)
    _unpack(layout.opt / "agent", agent, archive)
    for path, text in own_files(before or config).items():
        keep_if_edited(layout, path, text)
    for path, text in _files(config).items():
        if not has_content(path, text):
            write_atomic(path, text, 0o600 if path in (CONFIG, CONFIG_COPY) else 0o644)
    systemctl("daemon-reload")
    systemctl("enable", GUARD_UNIT, SHUTDOWN_UNIT)
    os.sync()
    systemctl("restart", GUARD_UNIT)


def _is_sound(version: Path) -> bool:
    return (version / CHECKSUMS).exists() and run(VERIFY_CODE, check=False, cwd=version).returncode == 0


def _unpack(folder: Path, agent: str, archive: str) -> None:
    """`current` moves only once the code is on the disk, so that a power cut leaves the old guard or the new."""
    if not _is_sound(folder / agent):
        _write_code(folder / agent, archive)
    flush(folder)
    link, before = folder / ".current", _link_target(folder / "current")
    link.unlink(missing_ok=True)
    link.symlink_to(agent)
    link.replace(folder / "current")
    sync_folder(folder)
    for old in _versions(folder):
        if old.name not in (agent, before):  # a job may still be running from the one before
            ownership.sweep(old, _CODE)


def _write_code(version: Path, archive: str) -> None:
    """The checksums come last, since no task uses the code without them."""
    import compileall

    with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as package:
        files = {version / "hearth" / name: package.read(name) for name in package.namelist()}
    files[version / "main.py"] = _ENTRY.encode()
    for path, content in files.items():
        if not has_content(path, content):
            make_folder(path.parent)
            path.write_bytes(content)
    compileall.compile_dir(version, quiet=2, force=True)
    written = [*files, *version.rglob(f"*.{sys.implementation.cache_tag}.pyc")]
    write_atomic(version / CHECKSUMS, "".join(_checksum(version, path) for path in written))


def _checksum(version: Path, path: Path) -> str:
    return f"{hashlib.sha256(disk.read(path) or b'').hexdigest()}  {path.relative_to(version)}\n"


def _versions(folder: Path) -> list[Path]:
    named = [path for path in folder.glob("*") if re.fullmatch(ownership.DIGEST, path.name)]
    return [path for path in named if (path / "hearth").is_dir() and not path.is_symlink()]


def remove_code(layout: Layout) -> None:
    folder = layout.opt / "agent"
    _keep_edited_code(layout)
    for version in _versions(folder):
        ownership.sweep(version, _CODE)
    for link in (folder / "current", folder / ".current"):
        if re.fullmatch(ownership.DIGEST, _link_target(link) or ""):
            link.unlink()
    ownership.remove_if_empty(folder)


def _link_target(link: Path) -> str | None:
    return os.readlink(link) if link.is_symlink() else None
