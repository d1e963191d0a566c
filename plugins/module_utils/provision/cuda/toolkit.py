"""Installing one minor version of the toolkit, beside any others."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import locked, make_folder
from ...base.layout import Layout
from ...base.system.packages import api as packages
from ..driver import family
from ..gpu import system
from . import api, wheels

DEFAULT_LINK = Path("/usr/local/cuda")


def ensure(layout: Layout, settings: Mapping[str, Any], check_mode: bool) -> bool:
    """Returns whether the toolkit had to be installed. One that is whole is left alone, whoever put it there."""
    home, version, source = Path(api.home(layout, settings)), api.version(settings), api.source(layout, settings)
    fault = api.fault(home, version)
    if not fault:
        return False
    if source == "existing":
        others = ", ".join(f"{found['version']} in {found['home']}" for found in system.toolkits(opt=layout.opt))
        raise HearthError(
            f"{fault} Correct cuda_version and cuda_home, or set cuda_source to `repository` or `wheels`. "
            f"Toolkits on this host: {others or 'none'}."
        )
    if check_mode:
        return True
    with locked(make_folder(layout.state / "cuda") / "lock"):
        if source == "repository":
            _from_repository(version)
        elif api.fault(home, version):  # unless another run has just installed it
            wheels.install(layout, settings, version, home)
    fault = api.fault(home, version)
    if fault:
        raise HearthError(f"{fault} Its packages are installed, so reinstall them, or choose another cuda_source.")
    return True


def package_names(version: str, manager: str) -> list[str]:
    """The compiler and the libraries. The profilers and graphical tools are left out."""
    suffix = version.replace(".", "-")
    return [f"cuda-compiler-{suffix}", f"cuda-libraries-{'dev' if manager == 'apt' else 'devel'}-{suffix}"]


def _from_repository(version: str) -> None:
    """NVIDIA's packages point /usr/local/cuda at the newest toolkit, which would change other people's builds."""
    default = DEFAULT_LINK.resolve() if DEFAULT_LINK.is_symlink() and DEFAULT_LINK.exists() else None
    target = DEFAULT_LINK.readlink() if default else None
    advice = "Choose a cuda_version that the repository has for this system, or set `cuda_source: wheels`."
    manager = packages.manager(2 * 3600)  # a toolkit is gigabytes
    try:
        manager.install(package_names(version, manager.kind), advice, family.members)
    finally:
        if target and DEFAULT_LINK.resolve() != default:
            if target.parent == Path("/etc/alternatives"):
                run(["update-alternatives", "--set", "cuda", str(default)])
            else:
                DEFAULT_LINK.unlink(missing_ok=True)
                DEFAULT_LINK.symlink_to(target)
