"""A toolkit made from NVIDIA's Python wheels, laid out as the packaged one is."""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base import ownership
from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import flush, make_folder, read_if_sound, write_record
from ...base.layout import Layout
from ..build.disk import UMASK, remove_tree
from ..build.store import building
from ..build.uv import filling_cache, run_uv

# Each is named, because nvcc's wheel does not pin the parts that it needs, and mixed minor versions do not compile.
EXTRAS = "nvcc,nvvm,crt,cccl,cudart,nvrtc,cublas,curand"
MANIFEST = "hearth.json"


def install(layout: Layout, settings: Mapping[str, Any], version: str, home: Path) -> None:
    """The toolkit appears whole or not at all. A damaged one is replaced by the versions that it had."""
    if home.is_dir() and any(home.iterdir()) and not (home / MANIFEST).exists():
        raise HearthError(f"{home} is in the way of CUDA {version}, and hearth.sglang did not make it. Move it away.")
    staging = make_folder(home.parent) / f".{home.name}.new"
    remove_tree(staging)
    recorded = read_if_sound(home / MANIFEST)
    wanted = (
        recorded["wheels"] if recorded else [f"cuda-toolkit[{EXTRAS}]=={version}.*", f"nvidia-nvjitlink=={version}.*"]
    )
    options = ["--python", sys.executable, "--only-binary", ":all:", "--target", str(staging)]
    try:
        try:
            with building(layout), filling_cache(layout, settings):
                run_uv(layout, settings, ["pip", "install", *options, *wanted])
        except HearthError as error:
            advice = "Check cuda_version, and cuda_index_url or cuda_find_links."
            raise HearthError(f"Cannot install the wheels of CUDA {version}. {advice}\n{error}") from None
        toolkit = staging / "nvidia" / f"cu{version.partition('.')[0]}"
        if not (toolkit / "bin/nvcc").exists():
            raise HearthError(f"The wheels of CUDA {version} hold no compiler. Choose another cuda_version.")
        _link_libraries(toolkit)
        _make_driver_stub(toolkit)
        wheels = sorted(path.stem.replace("-", "==") for path in staging.glob("*.dist-info"))
        files = sorted(str(path.relative_to(toolkit)) for path in toolkit.rglob("*"))
        write_record(toolkit / MANIFEST, {"wheels": wheels, "files": files})
        flush(toolkit)
        remove(home)
        if home.exists():  # with what a person had added or edited
            shutil.move(home, make_folder(layout.edited) / f"cuda-{version}.{time.time():.0f}")
        toolkit.rename(home)
    finally:
        remove_tree(staging)


def remove(home: Path) -> None:
    """Delete a toolkit that we made, but for the files that were added or written to since."""
    manifest = home / MANIFEST
    if not manifest.exists():
        return
    finished, listed = manifest.stat().st_mtime_ns, set((read_if_sound(manifest) or {}).get("files", ()))

    def is_ours(path: str, found: os.stat_result) -> bool:
        if path == MANIFEST or (listed and path.rstrip("/") not in listed):
            return False
        return path.endswith("/") or found.st_mtime_ns <= finished

    ownership.sweep(home, is_ours)
    manifest.unlink()
    ownership.remove_if_empty(home)


def _link_libraries(toolkit: Path) -> None:
    """Wheels cannot hold links, and linkers look for lib64/libNAME.so."""
    if not (toolkit / "lib64").exists():
        (toolkit / "lib64").symlink_to("lib")
    for library in sorted(toolkit.glob("lib/*.so.*")):
        plain = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not plain.exists():
            plain.symlink_to(library.name)


def _make_driver_stub(toolkit: Path) -> None:
    """The wheels lack the stub behind `-lcuda`. It has the driver's names and soname, and is never loaded."""
    stub = make_folder(toolkit / "lib/stubs") / "libcuda.so"
    if stub.exists():
        return
    names: set[str] = set()
    for variant in ([], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]):
        header = run(["g++", "-E", "-P", "-x", "c++", *variant, toolkit / "include/cuda.h"]).stdout
        names.update(re.findall(r"\bCUresult\s+(cu\w+)\s*\(", header))
    stub_library = 34  # CUDA_ERROR_STUB_LIBRARY
    source = "".join(f'extern "C" int {name}() {{ return {stub_library}; }}\n' for name in sorted(names))
    link = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", str(stub)]
    run(["g++", "-x", "c++", "-", *link], 120, stdin=source, umask=UMASK)
