"""Making a host: an address, a disk over the cached image, and logins."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import images, outer
from . import network as networks
from .host import Host, hosts, mount_disk
from .system import HostError, call, locked, remove_tree, require_machine, write

NETWORKS = ("isolated", "online")
SSH_PORTS = range(22200, 23000)  # below the ports that engines and the kernel hand out
# Each daemon-reload would run these, and they concern boot loaders, block devices and terminals.
GENERATORS = (
    *("cryptsetup", "debug", "getty", "gpt-auto", "hibernate-resume"),
    *("integritysetup", "rc-local", "run", "system-update", "veritysetup"),
)


def up(
    name: str,
    image: str = "stocked",
    network: str = "isolated",
    packages: Iterable[str] = (),
    binds: Iterable[str | Path] | Mapping[str, str] = (),
    group: str | None = None,
    disks: Mapping[str, int] | None = None,
) -> Host:
    """Boot a fresh host, in place of any earlier one of this name.

    binds: outer paths to show in the host, each "PATH" or "OUTER:INNER" (or a mapping), read-only unless ":rw" follows.
    group: isolated hosts of one group reach each other. By default a host is alone.
    disks: small file systems, as {path: megabytes}; see Host.add_disk.
    """
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,58}[a-z0-9])?", name):
        raise HostError(f"{name!r} is not a host name. Use up to 60 lower-case letters, digits and inner hyphens.")
    if network not in NETWORKS:
        raise HostError(f"There is no network {network!r}. Choose one of: {', '.join(NETWORKS)}.")
    if isinstance(binds, Mapping):
        binds = [f"{source}:{target}" for source, target in binds.items()]
    host = Host(name, image, network, group or name, [_bind_option(str(bind)) for bind in binds])
    require_machine()
    tree = images.tree(image, packages)
    down(name)
    remove_tree(host.folder)
    try:
        _place(host)
        (host.folder / "image").symlink_to(tree)
        mount_disk(host.folder)
        _configure(host)
        for path, megabytes in (disks or {}).items():
            host.add_disk(path, megabytes)
        host.boot()
    except BaseException:
        host.down()
        raise
    return host


def down(name: str) -> None:
    """Remove the host of this name, if there is one."""
    for host in hosts():
        if host.name == name:
            host.down()


def _bind_option(bind: str) -> str:
    source, _, target = bind.removesuffix(":rw").removesuffix(":ro").partition(":")
    if not os.path.exists(source):
        raise HostError(f"Cannot bind {source} into a host: it does not exist.")
    source = os.path.abspath(source)
    return f"--bind{'' if bind.endswith(':rw') else '-ro'}={source}:{target or source}"


def _place(host: Host) -> None:
    with locked("hosts"):
        others = hosts()
        if host.network == "online":
            host.port = networks.free_port(sorted(set(SSH_PORTS) - {other.port for other in others}))
            host.environment = outer.environment()
            host.save()
            return
        peers = [other for other in others if other.subnet and other.group == host.group]
        host.subnet = peers[0].subnet if peers else networks.free_subnet({other.subnet for other in others})
        host.number = min(set(range(2, 255)) - {peer.number for peer in peers})
        host.save()
        networks.connect(host.name, host.subnet, host.number)


def _configure(host: Host) -> None:
    root = host.root
    write(root, "/etc/hostname", f"{host.name}\n")
    write(root, "/etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {host.name}\n")
    write(root, "/etc/machine-id", f"{uuid.uuid4().hex}\n", 0o444)
    for name in GENERATORS:
        write(root, f"/etc/systemd/system-generators/systemd-{name}-generator", "")  # an empty file masks it

    host_key = root / "etc/ssh/ssh_host_ed25519_key"
    for key in (host_key, host.folder / "id"):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", host.name, "-f", key)
    known_as = host.address if host.port == 22 else f"[{host.address}]:{host.port}"
    write(host.folder, "known_hosts", f"{known_as} {host_key.with_suffix('.pub').read_text()}")
    write(root, "/etc/ssh/authorized_keys", (host.folder / "id.pub").read_text())
    sshd = [
        f"ListenAddress {host.address}:{host.port}",
        "HostKey /etc/ssh/ssh_host_ed25519_key",
        "AuthorizedKeysFile /etc/ssh/authorized_keys",
        "PasswordAuthentication no",
        "KexAlgorithms curve25519-sha256",  # the default exchange costs 0.1 s of CPU on each connection
    ]
    write(root, "/etc/ssh/sshd_config.d/testhost.conf", "\n".join(sshd) + "\n")

    if host.network == "online":
        write(root, "/etc/resolv.conf", Path("/etc/resolv.conf").read_text())
        write(root, "/etc/environment", "".join(f'{name}="{value}"\n' for name, value in host.environment.items()))
        write(root, "/etc/sudoers.d/environment", "Defaults env_file=/etc/environment\n", 0o440)
        write(root, "/etc/apt/apt.conf.d/99mmdebstrap", "".join(f"{line}\n" for line in outer.apt_settings()))
        outer.share_certificates(root)
        images.mask(root, "nginx.service")  # the package's own server would take port 80 of the outer machine
    else:
        write(root, "/etc/resolv.conf", "")
