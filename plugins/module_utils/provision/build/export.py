"""Filling a folder with all that a build downloads, for hosts with no route out."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import digest, flush, make_folder, read_if_sound, write_atomic, write_record
from ...base.layout import Layout
from ...base.progress import Progress, silent
from ...model.build import Build
from . import uv, web
from .disk import UMASK
from .resolve import name_of


def is_exported(record: Build, settings: Mapping[str, Any]) -> bool:
    receipt = read_if_sound(_receipt(record, settings))
    paths = {Path(settings["export_to"], name): size for name, size in (receipt or {"files": {}})["files"].items()}
    return bool(paths) and all(path.is_file() and path.stat().st_size == size for path, size in paths.items())


def export(record: Build, layout: Layout, settings: Mapping[str, Any], progress: Progress = silent) -> bool:
    """Put the wheels of a finished build, and uv's, in the folder `export_to`. Returns whether it had to."""
    if record["kind"] == "image":
        raise HearthError("An image has no wheels to export. Unset sglang_build_export_to, and use a registry mirror.")
    if is_exported(record, settings):
        return False
    folder = Path(settings["export_to"])
    progress(f"exporting the wheels to {folder}")
    try:
        # Other hosts may be reading the folder, so only whole files appear in it.
        with tempfile.TemporaryDirectory(dir=make_folder(folder), prefix=".partial-") as scratch:
            wheels = _download(record, Path(scratch), layout, settings)
            files = {wheel.name: wheel.stat().st_size for wheel in wheels}
            flush(folder)
            for wheel in wheels:
                wheel.chmod(0o644)
                wheel.replace(folder / wheel.name)
        write_record(_receipt(record, settings), {"files": files})
    except OSError as error:
        raise HearthError(f"Cannot fill {folder}: {error}. Check its space and permissions.") from error
    return True


def _wanted(record: Build, settings: Mapping[str, Any]) -> list[list[str]]:
    """Arguments for pip, one list a run: what is exact, then what comes with its own dependencies."""
    exact = [pin for pin in record["packages"] if name_of(pin) not in record["built"]]
    groups = [record["build_requires"], settings.get("export_packages") or []]
    return [*([["--no-deps", "--", *exact]] if exact else []), *(["--", *group] for group in groups if group)]


def _receipt(record: Build, settings: Mapping[str, Any]) -> Path:
    contents = [_wanted(record, settings), record["python_version"].split(".")[:2], os.uname().machine, uv.VERSION]
    return Path(settings["export_to"], f".export-{digest(contents)}.json")


def _download(record: Build, scratch: Path, layout: Layout, settings: Mapping[str, Any]) -> list[Path]:
    """uv keeps packages unpacked and cannot download a wheel as a file, so this is pip's work."""
    uv.run_uv(layout, settings, ["pip", "install", "--python", record["python"], "--target", scratch / "tool", "pip"])
    index = uv.index_url(settings)
    variables = {
        "PYTHONPATH": str(scratch / "tool"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(scratch),
        "PIP_CONFIG_FILE": os.devnull,  # the build did not read pip's settings, so they must not choose other files
        "PIP_FIND_LINKS": " ".join(map(uv.as_url, [str(scratch.parent), *uv.find_links(settings)])),
        **({"PIP_INDEX_URL": index} if index else {"PIP_NO_INDEX": "1"}),
        **web.environment(settings),
    }
    if "SSL_CERT_FILE" in variables:
        variables.setdefault("PIP_CERT", variables["SSL_CERT_FILE"])
    wheels = scratch / "wheels"
    for words in _wanted(record, settings):
        pip = [record["python"], "-m", "pip", "wheel", "--quiet", "--no-cache-dir", "--no-input", "--wheel-dir"]
        result = run([*pip, wheels, *words], uv.LONGEST, False, variables, cwd="/", umask=UMASK)
        if result.returncode:
            raise HearthError(
                f"The wheels could not be exported:\n{uv.complaint(result)}\n"
                "Check sglang_build_export_packages. A package that came from a URL must be copied by hand."
            )
    name, content = uv.uv_wheel(settings)
    write_atomic(wheels / name, content)
    return list(wheels.glob("*.whl"))
