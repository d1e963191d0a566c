"""Where the CUDA toolkit is, and whether it has been proven on this host. Nothing here changes anything."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...base import defaults
from ...base.errors import HearthError
from ...base.files import digest, read_if_sound
from ...base.layout import Layout
from ...base.system.os_release import glibc, os_release
from ...base.system.processes import ROOT
from ...base.versions import numbers
from ...model.findings import error, warning
from ...model.specs import Finding
from ..driver.distributions import identify
from ..gpu.system import toolkit_version

NOT_PACKAGED = {("debian13", "13.0")}  # that folder of NVIDIA's repository starts at 13.1
# From this glibc on, math.h declares rsqrt in a way that the headers of any earlier CUDA than this contradict.
RSQRT_GLIBC, RSQRT_CUDA = "2.42", "13.2"
SOURCES = ("auto", "repository", "wheels", "existing")
DISK = {"wheels": 2 * 10**9, "repository": 8 * 10**9}  # upper estimates, with the downloads
PARTS = (
    *("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc", "lib64/libcudart.so", "lib64/libnvrtc.so", "lib64/libcublasLt.so"),
    *("include/cuda_runtime_api.h", "include/curand_kernel.h", "include/nvrtc.h", "include/cublasLt.h"),
)


def version(settings: Mapping[str, Any]) -> str:
    wanted = str(settings.get("version") or defaults.CUDA_VERSION)
    if not re.fullmatch(r"13\.\d+", wanted):
        raise HearthError(f'cuda_version is {wanted!r}. Give a minor version of CUDA 13 in quotes, such as "13.0".')
    return wanted


def source(layout: Layout, settings: Mapping[str, Any], root: Path = ROOT) -> str:
    """`auto` is NVIDIA's repository, unless that lacks the toolkit and the host has none in its place."""
    wanted = settings.get("source") or defaults.CUDA_SOURCE
    if wanted not in SOURCES:
        raise HearthError(f"cuda_source is {wanted!r}. Choose one of {', '.join(SOURCES)}.")
    if wanted != "auto":
        return wanted
    if not settings.get("manage", defaults.CUDA_MANAGE) or _is_packaged(settings, root):
        return "repository"
    # A toolkit that appears beside our wheels must not move the releases to it.
    theirs, ours = Path(f"/usr/local/cuda-{version(settings)}"), layout.opt / "cuda" / version(settings)
    in_use = proof_path(layout, theirs).exists() or not ours.exists()
    return "repository" if in_use and toolkit_version(root / theirs.relative_to("/")) else "wheels"


def _is_packaged(settings: Mapping[str, Any], root: Path) -> bool:
    distribution = identify(os_release(root), platform.machine())
    return distribution is not None and (distribution.folder, version(settings)) not in NOT_PACKAGED


def check(layout: Layout, settings: Mapping[str, Any], root: Path = ROOT) -> list[Finding]:
    """Why the toolkit cannot be had."""
    chosen = source(layout, settings, root)
    problem = None if chosen == "wheels" else fault(Path(home(layout, settings)), version(settings))
    if problem and chosen == "existing":
        return [error("cuda-missing", f"{problem} Correct cuda_version and cuda_home, or set `cuda_source: auto`.")]
    brought = chosen != "wheels" and not problem  # its owner may have mended its headers, which the proof will show
    if numbers(glibc() or "0") >= numbers(RSQRT_GLIBC) and numbers(version(settings)) < numbers(RSQRT_CUDA):
        message = (
            f"CUDA {version(settings)}'s headers do not compile against this system's glibc {glibc()}, since the two "
            f'declare rsqrt differently. Set `cuda_version: "{RSQRT_CUDA}"` or later, or use an engine image.'
        )
        return [(warning if brought else error)("cuda-glibc", message)]
    if problem and not _is_packaged(settings, root):
        lacks = f"NVIDIA's repository is not known to have CUDA {version(settings)} for this system."
        return [error("cuda-repository", f"{problem} {lacks} Set `cuda_source: wheels`.")]
    return []


def check_beside(packages: Iterable[str], settings: Mapping[str, Any]) -> list[Finding]:
    """Point out a toolkit of another version than the CUDA libraries that a build's PyTorch brought."""
    brought = re.search(r"^nvidia-cuda-runtime==(13\.\d+)", "\n".join(packages), re.MULTILINE)
    if not brought or brought[1] == version(settings):
        return []
    message = (
        f"Its PyTorch is for CUDA {brought[1]}, and its kernels will be compiled with CUDA {version(settings)}. "
        f'If one does not compile or load, set `cuda_version: "{brought[1]}"`, which restarts this host\'s services.'
    )
    return [warning("cuda-version", message)]


def home(layout: Layout, settings: Mapping[str, Any]) -> str:
    """The toolkit's folder, CUDA_HOME, whether or not it is installed yet."""
    given = settings.get("home")
    if given and source(layout, settings) != "existing":
        raise HearthError("cuda_home names a toolkit that is already there. Set `cuda_source: existing` with it.")
    if given and not Path(given).is_absolute():
        raise HearthError(f"cuda_home is {given!r}. Give an absolute path.")
    if source(layout, settings) == "wheels":
        return str(layout.opt / "cuda" / version(settings))
    return str(Path(given or f"/usr/local/cuda-{version(settings)}"))


def locate(layout: Layout, settings: Mapping[str, Any]) -> dict[str, str] | None:
    """The toolkit's version and home, if it is installed and has not changed since it passed its proof."""
    folder = home(layout, settings)
    return {"version": version(settings), "home": folder} if valid_proof(layout, settings) else None


def disk_needed(layout: Layout, settings: Mapping[str, Any]) -> dict[str, int]:
    """Folder -> bytes that installing will take, for pre-flight's `disk`. Empty if there is nothing to install."""
    folder = home(layout, settings)
    installs = source(layout, settings) in DISK and fault(Path(folder), version(settings))
    return {folder: DISK[source(layout, settings)]} if installs else {}


def valid_proof(layout: Layout, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    folder = Path(home(layout, settings))
    record = read_if_sound(proof_path(layout, folder))
    if not record or toolkit_version(folder) != version(settings) or record["fingerprint"] != fingerprint(folder):
        return None
    return record


def fault(folder: Path, wanted: str) -> str | None:
    """Why a folder does not hold a whole toolkit of this version."""
    found = toolkit_version(folder)
    if found != wanted:
        return f"{folder} holds {f'CUDA {found}' if found else 'no toolkit'}, and CUDA {wanted} is wanted."
    absent = [part for part in PARTS if not (folder / part).exists()]
    return f"The toolkit in {folder} lacks {', '.join(absent)}." if absent else None


def proof_path(layout: Layout, folder: Path) -> Path:
    return layout.state / "cuda" / f"{digest(str(folder))}.json"


def fingerprint(folder: Path) -> str:
    """Changes when a part that the proof relied on is replaced or removed, the host's compiler included."""
    paths = [*(folder / part for part in PARTS), Path("/usr/bin/g++")]
    return digest([(path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else None for path in paths])
