"""Debian trees, built once for each list of packages and never changed afterwards."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from . import outer
from .system import HOME, HostError, call, locked, remove_tree, write

SUITE = os.environ.get("HEARTH_TESTHOST_SUITE", "bookworm")  # or trixie, for Debian 13
REVISION = 1  # raise it when the steps below change, so that cached trees are built again
SUDO_USER = "deploy"
BASE = (
    *("systemd", "systemd-sysv", "dbus", "openssh-server", "sudo"),
    *("python3", "python3-apt", "ca-certificates", "iproute2", "procps"),
)
IMAGES = {"bare": (), "stocked": ("nginx-light", "libnginx-mod-http-js", "curl", "gnupg", "git")}
# Timers and terminals would only wake up in the middle of a test.
MASKED = (
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer"),
    *("e2scrub_reap.service", "fstrim.timer", "console-getty.service", "getty-static.service"),
)


def tree(image: str, packages: Iterable[str] = ()) -> Path:
    """The cached tree of an image with some packages added; built now if it is missing."""
    if image not in IMAGES:
        raise HostError(f"There is no image {image!r}. Choose one of: {', '.join(IMAGES)}.")
    extra = sorted(set(packages) - set(BASE) - set(IMAGES[image]))
    added = sorted({*IMAGES[image], *extra})
    digest = hashlib.sha256(repr((SUITE, REVISION, BASE, added)).encode()).hexdigest()[:10]
    final = HOME / "images" / f"{image}-{digest}"
    with locked(f"image-{final.name}"):
        if not final.exists():
            partial = final.with_suffix(".partial")
            final.parent.mkdir(exist_ok=True)
            remove_tree(partial)
            if added:
                _extend(tree(image if extra else "bare"), partial, added)
            else:
                _bootstrap(partial)
            partial.rename(final)
    return final


def mask(root: Path, unit: str) -> None:
    link = root / "etc/systemd/system" / unit
    link.unlink(missing_ok=True)
    link.symlink_to("/dev/null")


def _bootstrap(root: Path) -> None:
    mirror = os.environ.get("HEARTH_TESTHOST_MIRROR")
    call(
        *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={','.join(BASE)}"),
        "--dpkgopt=force-unsafe-io",
        *(f"--aptopt={line}" for line in outer.apt_settings()),
        *(SUITE, str(root), *([mirror] if mirror else [])),
    )
    call("chroot", root, "useradd", "--create-home", "--shell", "/bin/bash", SUDO_USER)
    write(root, f"/etc/sudoers.d/{SUDO_USER}", f"{SUDO_USER} ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440)
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    for unit in MASKED:
        mask(root, unit)


def _extend(base: Path, root: Path, packages: list[str]) -> None:
    call("cp", "-a", "--reflink=auto", base, root)
    write(root, "/etc/resolv.conf", Path("/etc/resolv.conf").read_text())
    write(root, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
    outer.share_certificates(root)
    script = (
        "mount -t proc proc /proc && apt-get update -o Acquire::Languages=none"
        ' && apt-get install -y --no-install-recommends -- "$@" && apt-get clean'
    )
    call(
        *("unshare", "--mount", "--pid", "--fork", "chroot", str(root), "sh", "-c", script, "sh", *packages),
        env={"DEBIAN_FRONTEND": "noninteractive", "TMPDIR": "/tmp"},
    )
    (root / "usr/sbin/policy-rc.d").unlink()
    (root / "etc/systemd/system/multi-user.target.wants/nginx.service").unlink(missing_ok=True)
    shutil.rmtree(root / "var/lib/apt/lists")
    (root / "var/lib/apt/lists/partial").mkdir(parents=True)
