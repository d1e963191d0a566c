"""The systemd unit of a release."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...base.layout import SERVICE_USER
from ...base.system.systemd import command_line, quote
from ...provision.build.launch import Launch

# No PrivateDevices (GPUs), no MemoryDenyWriteExecute (JIT), no ProcSubset (the driver reads /proc/driver).
_HARDENING = f"""\
User={SERVICE_USER}
Group={SERVICE_USER}
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectControlGroups=yes
RestrictSUIDSGID=yes
LockPersonality=yes
"""
# SGLang 0.5.11 ends an orderly stop and a crash alike, by sending itself SIGKILL, which a container runtime reports as
# 137. So the status cannot tell them apart. systemd sets MAINPID for ExecStop only if the engine was still running.
_UNASKED_END = '[ -n "$MAINPID" ] || { echo "The engine ended unasked: $EXIT_CODE, $EXIT_STATUS."; exit 1; }'


def with_stop_timeout(text: str, seconds: float) -> str:
    """Set the stop timeout in a unit's text, of this version or an earlier one. To systemd, 0 would mean no limit."""
    return re.sub(r"(?m)^TimeoutStopSec=.*$", f"TimeoutStopSec={max(1, math.ceil(seconds))}", text)


def render_unit(
    release_id: str,
    launch: Launch,
    env_files: Sequence[Path],
    read_only: Sequence[str],
    writable: Sequence[str],
    groups: Sequence[str] = (),
    unless: Path | None = None,
    service: str | None = None,
    has_callers: bool = True,
) -> str:
    """The text of a release's unit. It has no [Install]: at boot the guard starts what is committed.

    It does not start, or start again after a crash, while the file `unless` exists.
    """
    lines = [
        "# Written by hearth.sglang. Change the inventory, not this file.",
        "[Unit]",
        f"Description=SGLang release {release_id}",
        "After=network.target nvidia-persistenced.service nvidia-fabricmanager.service nvidia-cdi-refresh.service",
        "RequiresMountsFor=" + " ".join(quote(path) for path in [*read_only, *writable]),
        "StartLimitIntervalSec=3600",
        "StartLimitBurst=5",
        "",
        "[Service]",
        "Type=exec",
        *_environment_lines(env_files),
        *_command_lines(launch, unless),
        "# SGLang can exit with status 0 after a worker crashed.",
        "Restart=always",
        "RestartSec=3",
        "KillMode=mixed",
        "TimeoutStopSec=60",
        "LimitMEMLOCK=infinity",
        "LimitNOFILE=1048576",
        "LimitCORE=0",
        "TasksMax=infinity",
    ]
    if not has_callers:
        lines += ["# It has no callers, so it yields at once.", "KillSignal=SIGKILL", "Restart=no"]
    elif service:  # `journalctl -f -t` follows this name across releases; a pattern for -u misses later units
        lines.append(f"SyslogIdentifier=sglang-{service}")
    if not launch["as_root"]:
        lines += sandbox(read_only, writable, groups)
    return "\n".join(lines) + "\n"


def _environment_lines(env_files: Sequence[Path]) -> Iterator[str]:
    """Name the files. The first holds what is worked out at each start, and may be missing; later ones win."""
    optional = "-"
    for path in env_files:
        yield f"EnvironmentFile={optional}{str(path).replace('%', '%%')}"
        optional = ""


def _command_lines(launch: Launch, unless: Path | None) -> Iterator[str]:
    if unless:
        yield "ExecCondition=" + command_line(["/bin/sh", "-c", '[ ! -e "$0" ]', str(unless)])
    if launch["start_pre"]:
        yield "ExecStartPre=" + command_line(launch["start_pre"])
    yield "ExecStart=" + command_line(launch["argv"])
    yield "SuccessExitStatus=SIGKILL 137"
    yield "ExecStop=" + command_line(["/bin/sh", "-c", _UNASKED_END])
    if launch["stop_post"]:
        yield "ExecStopPost=-" + command_line(launch["stop_post"])


def sandbox(read_only: Sequence[str], writable: Sequence[str], groups: Sequence[str]) -> list[str]:
    """The settings under which an engine that is not in a container runs."""
    lines = [*_HARDENING.splitlines(), "ReadWritePaths=" + " ".join(quote(path) for path in writable)]
    # PrivateTmp would hide a folder that the user keeps there.
    lines += [f"BindReadOnlyPaths={quote(path)}" for path in read_only if path.startswith(("/tmp/", "/var/tmp/"))]
    if groups:
        lines.append("SupplementaryGroups=" + " ".join(groups))
    return lines
