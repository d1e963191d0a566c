"""The service account, our folders, and the guard that lets the host look after itself."""

from __future__ import annotations

import base64
import io
import json
import os
import shlex
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from ..base.errors import HearthError
from ..base.files import has_content, write_atomic
from ..base.layout import ANSWER_SCRIPT, SERVICE_USER, Layout
from ..system import accounts
from ..system.systemd import command_line, quote, show, systemctl
from .config import CONFIG, CONFIG_COPY, HostConfig, stored_config

GUARD_UNIT = "hearth-guard.service"
_HEADER = "# Written by hearth.sglang.\n"
_ENTRY = """\
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
from hearth.guard.main import main

sys.exit(main(sys.argv[1:]))
"""
_ANSWER = "import sys; sys.path.insert(0, sys.argv[1]); from hearth.operations.direct import main; main()"


def agent_command(layout: Layout, *words: str) -> list[str]:
    python = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable
    return [python, "-I", str(layout.opt / "agent/current/main.py"), *words]


def _files(config: HostConfig) -> dict[Path, str]:
    layout = config.layout

    def unit(description: str, service: str, *words: str) -> str:
        mounts = " ".join(quote(str(path)) for path in (layout.opt, layout.state, layout.cache))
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
        layout.units / "hearth-rollback.service": unit("Go back one SGLang generation", "Type=oneshot\n", "rollback"),
        layout.units / "hearth-rollback@.service": unit(
            "Go back to SGLang generation %i", "Type=oneshot\nEnvironment=HEARTH_GENERATION=%i\n", "rollback"
        ),
        layout.units / "hearth-restore.service": unit(
            "Bring up the committed SGLang generation", "Type=oneshot\n", "restore"
        ),
        Path("/etc/needrestart/conf.d/hearth-sglang.conf"): (
            _HEADER + "# A library update must not restart a server under its callers.\n"
            "$nrconf{override_rc}{qr(^(sglang|hearth)-.*\\.service$)} = 0;\n"
        ),
        **dict.fromkeys((CONFIG, CONFIG_COPY), json.dumps({**config.to_dict(), "format": 1}, indent=1) + "\n"),
    }


def own_files(config: HostConfig) -> list[Path]:
    return list(_files(config))


def problems(config: HostConfig) -> list[str]:
    """Why the host cannot be set up as asked."""
    found = []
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


def installed_agent(layout: Layout) -> str | None:
    link = layout.opt / "agent/current"
    return os.readlink(link) if (link / "main.py").exists() else None


def is_installed(config: HostConfig, agent: str) -> bool:
    if not accounts.find(SERVICE_USER) or installed_agent(config.layout) != agent:
        return False
    if not all(has_content(path, text) for path, text in _files(config).items()):
        return False
    guard = show([GUARD_UNIT])[GUARD_UNIT]
    return guard["UnitFileState"] == "enabled" and guard["ActiveState"] in ("active", "activating")


def install(config: HostConfig, agent: str, archive: str) -> None:
    """`archive` is the host-side package as a zip file in base64, and `agent` its digest."""
    if problems(config):
        raise HearthError(" ".join(problems(config)))
    layout = config.layout
    if not accounts.find(SERVICE_USER):
        accounts.create(SERVICE_USER, str(layout.cache))
    for folder in (layout.opt, layout.state, layout.cache, layout.run):
        folder.mkdir(parents=True, exist_ok=True)
    _unpack(layout.opt / "agent", agent, archive)
    for path, text in _files(config).items():
        if not has_content(path, text):
            write_atomic(path, text, 0o600 if path in (CONFIG, CONFIG_COPY) else 0o644)
    systemctl("daemon-reload")
    systemctl("enable", GUARD_UNIT)
    os.sync()
    systemctl("restart", GUARD_UNIT)


def _unpack(folder: Path, agent: str, archive: str) -> None:
    import compileall

    folder.mkdir(exist_ok=True)
    if not (folder / agent / "main.py").exists():
        shutil.rmtree(folder / agent, ignore_errors=True)
        staging = Path(tempfile.mkdtemp(dir=folder, prefix=".new-"))
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as package:
            package.extractall(staging / "hearth")
        (staging / "main.py").write_text(_ENTRY, encoding="ascii")
        (staging / ANSWER_SCRIPT).write_text(_answer_script(folder / agent), encoding="utf-8")
        staging.chmod(0o755)
        staging.rename(folder / agent)
        compileall.compile_dir(folder / agent, quiet=2)
    link, before = folder / ".current", _link_target(folder / "current")
    link.unlink(missing_ok=True)
    link.symlink_to(agent)
    link.replace(folder / "current")
    for old in folder.iterdir():
        if old.name not in ("current", agent, before):  # a job may still be running from the one before
            shutil.rmtree(old, ignore_errors=True)


def _answer_script(folder: Path) -> str:
    """It names the interpreter that Ansible chose, for which the bytecode is compiled."""
    command = shlex.join([sys.executable, "-I", "-B", "-c", _ANSWER, str(folder)])
    return f"{_HEADER}[ -x {shlex.quote(sys.executable)} ] && exec {command}\n"


def _link_target(link: Path) -> str | None:
    return os.readlink(link) if link.is_symlink() else None
