"""One host: its record on disk, booting it, running commands in it, and removing it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import cgroups, network
from .system import HOME, SYSTEM_PATH, HostError, call, locked, mounts_under, remove_tree, wait_for

HOSTS = HOME / "hosts"
BOOT_SECONDS = 120


@dataclasses.dataclass
class Host:
    """A systemd machine in a container. As a context manager it is removed on the way out."""

    name: str
    image: str
    network: str
    group: str
    binds: list[str]
    port: int = 22
    subnet: int = 0
    number: int = 0
    environment: dict[str, str] = dataclasses.field(default_factory=dict)  # what downloads need; online hosts only

    @property
    def folder(self) -> Path:
        return HOSTS / self.name

    @property
    def root(self) -> Path:
        """The host's disk, writable from outside. /run and binds are not in it; see live_root."""
        return self.folder / "root"

    @property
    def live_root(self) -> Path:
        """Everything that the running host sees, /run included. Valid until the next reboot."""
        return Path(f"/proc/{self._require_init()}/root")

    @property
    def address(self) -> str:
        """The host, as the outer machine and the other hosts of its group see it."""
        return network.address(self.subnet, self.number) if self.subnet else "127.0.0.1"

    @property
    def gateway(self) -> str:
        """The outer machine, as the host sees it."""
        return network.address(self.subnet, 1) if self.subnet else "127.0.0.1"

    @property
    def running(self) -> bool:
        return self._init() is not None

    def inventory_vars(self, user: str = "root") -> dict[str, str | int]:
        """Ansible's connection variables, for root or for SUDO_USER (who needs `become`)."""
        known_hosts = self.folder / "known_hosts"
        return {
            "ansible_host": self.address,
            "ansible_port": self.port,
            "ansible_user": user,
            "ansible_ssh_private_key_file": str(self.folder / "id"),
            "ansible_ssh_common_args": f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile={known_hosts}",
            "ansible_python_interpreter": "/usr/bin/python3",
        }

    def command(self, argv: Sequence[str | Path]) -> list[str]:
        """The outer command line that runs argv as root in the host, for subprocess.Popen."""
        enter = ["nsenter", f"--target={self._require_init()}", "--all", "--root", "--wd", "--"]
        return [*enter, "/usr/bin/env", f"PATH={SYSTEM_PATH}", *map(str, argv)]

    def run(
        self, argv: Sequence[str | Path], check: bool = True, input: str = "", timeout: float = 600
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as root in the host, without SSH. Start anything long-lived with systemd-run."""
        done = subprocess.run(
            self.command(argv),
            env={"PATH": SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8", **self.environment},
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            umask=0o022,
        )
        if check and done.returncode:
            raise HostError(f"{list(argv)} failed on {self.name} ({done.returncode}):\n{done.stdout}{done.stderr}")
        return done

    def add_disk(self, path: str, megabytes: int) -> Path:
        """Mount an empty file system of this size at path, or resize the one there. It survives reboots."""
        point = self.root / path.lstrip("/")
        if not point.resolve().is_relative_to(self.root.resolve()) or point.resolve() == self.root.resolve():
            raise HostError(f"{path} is not a folder below the root of host {self.name}.")
        if os.path.ismount(point):
            call("mount", "-o", f"remount,size={megabytes}m", point)
        else:
            call("mkdir", "-p", point)
            call("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "disk", point)
        return point

    def boot(self, wait: bool = True) -> None:
        """Power on. Returns once sshd answers and, with `wait`, once every unit has finished starting."""
        if self.running:
            return
        cgroups.clear(self.name)
        mount_disk(self.folder)
        if self.subnet:
            net = [f"--network-namespace-path=/run/netns/{network.namespace(self.name)}"]
        else:
            net = ["--drop-capability=CAP_NET_ADMIN"]
        nspawn = [
            *("systemd-nspawn", "--quiet", "--boot", f"--directory={self.root}", f"--machine={self.name}"),
            *("--register=no", "--keep-unit", "--console=passive", "--link-journal=no", "--settings=no"),
            *("--resolv-conf=off", "--timezone=off", *net, *self.binds),
        ]
        with open(self.folder / "boot.log", "w") as log:
            subprocess.run(
                ["setsid", "--fork", *cgroups.launcher(self.name), *nspawn],
                env={"PATH": SYSTEM_PATH, "SYSTEMD_NSPAWN_TMPFS_TMP": "0", "SYSTEMD_NSPAWN_LOCK": "0"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                check=True,
            )
        started = wait_for(lambda: self.running, 30)
        if not started or not wait_for(lambda: self._answers() or not self.running, BOOT_SECONDS) or not self.running:
            journal = self.run(["journalctl", "-b", "-n", "30"], check=False).stdout if self.running else ""
            raise HostError(f"Host {self.name} did not boot:\n{(self.folder / 'boot.log').read_text()}{journal}")
        if wait:
            self.run(["systemctl", "is-system-running", "--wait"], check=False)

    def power_off(self, hard: bool = True) -> None:
        """Cut the power, or shut down in order. The disk stays; what was written but not synced stays too."""
        init = self._init()
        if init is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(init, signal.SIGKILL if hard else signal.SIGRTMIN + 4)
            if not wait_for(lambda: not self.running, BOOT_SECONDS) and not hard:
                raise HostError(f"Host {self.name} did not shut down in {BOOT_SECONDS} s.")
            wait_for(lambda: not cgroups.processes(self.name), 5)  # nspawn tidies /run before it exits
        cgroups.clear(self.name)

    def vanish(self) -> None:
        """Cut the power unheard by any peer. After `power_off`, the kernel still closes the host's connections."""
        if not self.subnet:
            raise HostError(f"Host {self.name} shares this machine's network, so it has no cable to pull.")
        network.disconnect(self.name, self.subnet, self.number, last=False)
        self.power_off()
        network.connect(self.name, self.subnet, self.number)

    def reboot(self, hard: bool = True, wait: bool = True) -> None:
        """Power off and on again. The disk survives, /run does not."""
        self.power_off(hard)
        self.boot(wait)

    def down(self) -> None:
        """Remove the host with its processes, mounts, links and cgroups. Safe to repeat."""
        self.power_off()
        with locked("hosts"):
            if self in hosts():
                if self.subnet:
                    last = sum(other.subnet == self.subnet for other in hosts()) == 1
                    network.disconnect(self.name, self.subnet, self.number, last)
                (self.folder / "host.json").unlink()
        remove_tree(self.folder)

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / "host.partial"
        partial.write_text(json.dumps(dataclasses.asdict(self)))
        partial.rename(self.folder / "host.json")

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def _init(self) -> int | None:
        """The outer id of the host's process 1."""
        depth = len(_namespace_ids("self")) + 1
        for pid in sorted(cgroups.processes(self.name)):
            ids = _namespace_ids(str(pid))
            if len(ids) == depth and ids[-1] == "1":
                return pid
        return None

    def _require_init(self) -> int:
        init = self._init()
        if init is None:
            raise HostError(f"Host {self.name} is not running.")
        return init

    def _answers(self) -> bool:
        try:
            with socket.create_connection((self.address, self.port), timeout=2) as connection:
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False


def mount_disk(folder: Path) -> None:
    """Lay a host's changes over its image, unless that is done. A reboot of the outer machine undoes it."""
    root, upper, work = (folder / name for name in ("root", "upper", "work"))
    if str(root.resolve()) in mounts_under(root):
        return
    call("mkdir", "-p", root, upper, work)
    image = (folder / "image").resolve()
    if not any(root.iterdir()):
        try:
            call("mount", "-t", "overlay", "-o", f"lowerdir={image},upperdir={upper},workdir={work}", "host", root)
        except HostError:  # no overlayfs, or this folder is itself on one
            call("cp", "-a", "--reflink=auto", f"{image}/.", root)
    if not mounts_under(root):
        call("mount", "--bind", root, root)
    call("mount", "--make-shared", root)  # so that a disk added later appears in the running host


def _namespace_ids(pid: str) -> list[str]:
    with contextlib.suppress(OSError):
        for line in Path("/proc", pid, "status").read_text().splitlines():
            if line.startswith("NSpid:"):
                return line.split()[1:]
    return []


def hosts() -> list[Host]:
    """Every test host on this machine, running or not."""
    found = []
    for record in sorted(HOSTS.glob("*/host.json")):
        with contextlib.suppress(FileNotFoundError):
            found.append(Host(**json.loads(record.read_text())))
    return found


def get(name: str) -> Host:
    for host in hosts():
        if host.name == name:
            return host
    raise HostError(f"There is no test host {name!r}. See: python -m tools.testhost list")
