"""The real processes behind releases: our units, and the units and containers that were adopted."""

from __future__ import annotations

import os
import shutil
import socket
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

from ...base.commands import CommandTimeout, run
from ...base.errors import HearthError
from ...base.files import has_content, write_atomic
from ...base.layout import SERVICE_USER, SHUTDOWN_UNIT, Layout
from ...base.system import processes, systemd
from ...base.system.secrets import scrub
from ...base.system.systemd import systemctl
from ...model.machine import Server, ServerState
from ...model.release import AdoptedServer, Identity, Named, Release, StoredRelease
from ...sglang.log import is_our_poll

RUNTIME_UNITS = Path("/run/systemd/system")
_STATES: dict[str, ServerState] = {"failed": "failed", "deactivating": "stopping", "inactive": "stopped"}

alive, effort, resident = processes.alive, processes.effort, processes.resident


def inspect(release: Named) -> Server:
    return inspect_all([release])[release.id]


def inspect_all(releases: Iterable[Named]) -> dict[str, Server]:
    listed = list(releases)
    units = systemd.show([each.unit for each in listed if each.unit])
    return {
        each.id: _of_unit(each, units[each.unit]) if each.unit else _of_container(cast(AdoptedServer, each))
        for each in listed
    }


def _of_unit(release: Named, unit: dict[str, str]) -> Server:
    state = _STATES.get(unit["ActiveState"], "running")
    # A unit also fails when it is stopped and ends badly, and Result does not tell that from the start limit.
    # But at the limit, it has been waiting for a restart since it was last active.
    waited = int(unit["InactiveExitTimestampMonotonic"]) > int(unit["ActiveExitTimestampMonotonic"])
    if unit["SubState"].startswith("auto-restart"):
        state = "restarting"
    elif state == "failed" and unit["Restart"] == "always" and not waited:
        state = "stopped"
    elif state == "stopped" and unit["LoadState"] == "not-found":
        state = "missing"
    age = time.monotonic() - int(unit["ExecMainStartTimestampMonotonic"]) / 1e6
    started, gave_up = _started(unit) or time.time() - age, state == "failed" and waited
    paths = unit["DropInPaths"].split() if isinstance(release, Identity) else []
    own = ", ".join(path for path in paths if Path(path).parent.name.startswith("sglang-"))
    return Server(state, unit["InvocationID"], started, int(unit["NRestarts"]), own, gave_up, age)


def _started(unit: dict[str, str]) -> float | None:
    """systemd makes this link at each start. `systemctl show` has the wall clock's time only in whole seconds."""
    link = Path("/run/systemd/units", f"invocation:{unit['Id']}")
    with suppress(OSError):
        if os.readlink(link) == unit["InvocationID"]:
            return link.lstat().st_mtime
    return None


def _of_container(server: AdoptedServer) -> Server:
    try:
        status, invocation = _container_field(server, "{{.State.Status}} {{.State.StartedAt}}").split(" ", 1)
    except HearthError:
        return Server("missing")
    known = status in ("running", "restarting", "stopping")
    return Server(cast(ServerState, status) if known else "stopped", invocation)


def _container_field(release: Release, template: str) -> str:
    return run([release.runtime, "container", "inspect", "--format", template, str(release.container)]).stdout.strip()


def start(release: Release, timeout: float) -> None:
    if release.unit:
        systemctl("reset-failed", release.unit, check=False)
        systemctl("start", release.unit, timeout=timeout)
    else:
        run([release.runtime, "start", str(release.container)], timeout=timeout)


def stop(release: Release, timeout: float) -> None:
    with suppress(CommandTimeout):
        if release.unit:
            systemctl("stop", release.unit, timeout=timeout)
            systemctl("reset-failed", release.unit, check=False)
        else:
            run([release.runtime, "stop", str(release.container)], timeout=timeout)


def kill(release: Release) -> None:
    """The stop comes first, or systemd would take the kill for a crash. It then kills the unit's other processes."""
    if release.unit:
        who = "main" if isinstance(release, StoredRelease) else "all"
        systemctl("stop", "--no-block", release.unit, check=False)
        systemctl("kill", f"--kill-who={who}", "--signal=KILL", release.unit, check=False)
    else:
        run([release.runtime, "stop", "-t", "0", str(release.container)], check=False)


def pids(release: Release) -> list[int]:
    """Every process of a release. A container's are outside the unit that runs it."""
    found = set(systemd.unit_pids(release.unit)) if release.unit else set()
    with suppress(HearthError, ValueError):
        if release.container and (first := int(_container_field(release, "{{.State.Pid}}"))):
            found.update(processes.family(first))
    return sorted(found)


def raw_log(release: Release, lines: int, since: float | None) -> list[str]:
    if release.unit:
        return systemd.journal(release.unit, lines, since)
    words = [release.runtime, "logs", f"--tail={lines}", f"--since={since or 0:.0f}", str(release.container)]
    done = run(words, check=False)
    return (done.stdout + done.stderr).splitlines()


def log(release: Release, lines: int, since: float | None = None) -> list[str]:
    """The end of a release's log, without our own polling and without secrets."""
    raw = raw_log(release, lines + 400, since)
    kept, known = [line for line in raw if line.strip() and not is_our_poll(line)][-lines:], [key(release)]
    return [scrub(line, known)[:500] for line in kept]


def key(release: Release) -> str | None:
    if isinstance(release, StoredRelease):
        return release.key
    try:
        return Path(release.key_file).read_text(encoding="utf-8").strip() if release.key_file else None
    except OSError as error:
        what = f"{release.service}'s api_key_file {release.key_file}"
        raise HearthError(f"Cannot read {what}: {error.strerror}.") from error


def requests_in_flight(port: int) -> int:
    """Open connections to a local port. The router makes one for each request."""
    count = 0
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        for row in processes.read(Path(table)).splitlines()[1:]:
            _slot, _local, remote, state, *_rest = row.split()
            address, _colon, remote_port = remote.partition(":")
            count += state == "01" and int(remote_port, 16) == port and address.endswith("0100007F")
    return count


def port_is_free(port: int) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False


def make_caches(release: StoredRelease) -> None:
    for path in map(Path, release.caches):
        if not path.is_dir() or path.owner() != SERVICE_USER:
            path.mkdir(parents=True, exist_ok=True)
            shutil.chown(path, SERVICE_USER, SERVICE_USER)
            path.chmod(0o700)


def boot_policy(server: AdoptedServer) -> str | None:
    if server.unit:
        policy = systemd.show([server.unit])[server.unit]["UnitFileState"]
    else:
        policy = _container_field(server, "{{.HostConfig.RestartPolicy.Name}}")
    return policy if policy in ("enabled", "always") else None


def set_boot_policy(server: AdoptedServer, policy: str | None) -> None:
    """Failing to give a policy back is no reason to keep the server stopped."""
    if server.unit:
        systemctl("enable" if policy else "disable", server.unit, check=not policy)
    else:
        run([server.runtime, "update", f"--restart={policy or 'no'}", str(server.container)], check=not policy)


def name_units(layout: Layout, units: Mapping[str, str]) -> None:
    """Make `sglang-<service>` a second name of each live unit, unless the user has a unit of that name.

    Also have a shutdown wait for their requests before it stops them.
    """
    wanted = {
        RUNTIME_UNITS / f"sglang-{service}.service": str(layout.units / unit)
        for service, unit in units.items()
        if systemd.defined_at(f"sglang-{service}.service") is None
    }
    present = {link: os.readlink(link) for link in RUNTIME_UNITS.glob("sglang-*.service") if link.is_symlink()}
    present = {link: unit for link, unit in present.items() if unit.startswith(f"{layout.units}/sglang-")}
    if _order_shutdown(units.values()) or present != wanted:
        for link in present:
            link.unlink()
        for link, unit in wanted.items():
            link.symlink_to(unit)
        systemctl("daemon-reload", check=False)


def _order_shutdown(units: Collection[str]) -> bool:
    """Returns whether systemd has anything new to read."""
    path = RUNTIME_UNITS / f"{SHUTDOWN_UNIT}.d/engines.conf"
    text = f"[Unit]\nAfter={' '.join(sorted(units))}\n"
    if not units:
        shutil.rmtree(path.parent, ignore_errors=True)
    elif not has_content(path, text):
        write_atomic(path, text)
        return True
    return False


def reload() -> None:
    systemctl("daemon-reload")
