"""The software around the GPUs: the driver, Secure Boot, containers and toolkits."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.layout import Layout
from ...base.system.processes import ROOT, read
from ...model.gpus import Driver, Toolkit

VERSION = r"\d{3,}\.\d+(?:\.\d+)?"
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
LIBRARY_FOLDERS = ("usr/lib/*-linux-gnu", "usr/lib64", "usr/lib", "usr/local/nvidia/lib64")


def driver(root: Path = ROOT) -> Driver:
    """The driver's version in the kernel, on disk for this kernel, and in user space, and its flavour."""
    banner = read(root / "proc/driver/nvidia/version").partition("\n")[0]
    loaded = _version(banner) or _version(read(root / "sys/module/nvidia/version"))
    module = _module_on_disk(root)
    library = _library(root)
    if banner:
        flavour = "open" if "Open Kernel Module" in banner else "proprietary"
    elif module:
        flavour = "open" if "GPL" in module.get("license", "") else "proprietary"
    else:
        flavour = None
    return {
        "loaded": loaded,
        "installed": module.get("version") or library,
        "flavour": flavour,
        "module": module.get("version"),
        "library": library,
    }


def secure_boot(root: Path = ROOT) -> bool:
    try:
        return (root / SECURE_BOOT).read_bytes()[4:5] == b"\x01"  # four bytes of attributes come first
    except OSError:
        return False


def container(root: Path = ROOT) -> bool:
    return any((root / mark).exists() for mark in ("run/systemd/container", "run/.containerenv", ".dockerenv"))


def nouveau_blacklisted(root: Path = ROOT) -> bool:
    files = [*root.glob("etc/modprobe.d/*.conf"), *root.glob("usr/lib/modprobe.d/*.conf")]
    return any(re.search(r"^\s*blacklist\s+nouveau\b", read(path), re.MULTILINE) for path in files)


def toolkit_version(home: Path) -> str | None:
    """The minor version of the toolkit in a folder, read from its header so that nothing has to run."""
    if not (home / "bin/nvcc").exists():
        return None
    found = re.search(r"#define\s+CUDART_VERSION\s+(\d+)", read(home / "include/cuda_runtime_api.h"))
    return f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}" if found else None


def toolkits(root: Path = ROOT, opt: Path = Layout.opt) -> list[Toolkit]:
    """Toolkits in NVIDIA's usual place, in ours, and on the path."""
    homes = [*root.glob("usr/local/cuda*"), *(root / opt.relative_to("/")).glob("cuda/[0-9]*")]
    nvcc = shutil.which("nvcc") if root == ROOT else None
    if nvcc:
        homes.append(Path(nvcc).resolve().parent.parent)
    versions = {home: toolkit_version(home) for home in sorted({home.resolve() for home in homes})}
    return [{"version": version, "home": str(home)} for home, version in versions.items() if version]


def _version(text: str) -> str | None:
    found = re.search(VERSION, text)
    return found[0] if found else None


def _module_on_disk(root: Path) -> dict[str, str]:
    modinfo = shutil.which("modinfo", path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    if not modinfo:
        return {}
    for name in ("nvidia", "nvidia-current-open", "nvidia-current"):  # Debian's own packages rename it
        try:
            text = run([modinfo, *([] if root == ROOT else ["-b", str(root)]), name], 10).stdout
        except HearthError:
            continue
        return dict(re.findall(r"^(version|license):\s+(.*\S)", text, re.MULTILINE))
    return {}


def _library(root: Path) -> str | None:
    libraries = (path for folder in LIBRARY_FOLDERS for path in root.glob(f"{folder}/libcuda.so.1"))
    return next(filter(None, (_version(path.resolve().name) for path in libraries)), None)
