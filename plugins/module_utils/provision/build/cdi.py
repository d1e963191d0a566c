"""Handing GPUs to containers, by the CDI names that NVIDIA's container toolkit lists."""

from __future__ import annotations

import re
from pathlib import Path

from ...base.commands import run
from ...base.files import write_atomic
from ...base.system.processes import read
from ...base.versions import numbers

NVIDIA_DEVICE = Path("/dev/nvidiactl")
SPECS = (Path("/run/cdi/nvidia.yaml"), Path("/etc/cdi/nvidia.yaml"))  # nvidia-cdi-refresh.service's, and ours
REFRESH_SETTINGS = Path("/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env")
FLAGS, NO_GIDS = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS", "no-additional-gids-for-device-nodes"
FIRST_WITH_CDI = {"podman": (4, 1), "docker": (25, 0)}
FIRST_WITH_GIDS = {"podman": (5, 1), "docker": (26, 1)}  # older ones reject all of a spec that has additionalGids


def obstacle(runtime: str) -> str | None:
    """Why an installed runtime cannot give a container GPUs."""
    found, least = _version(runtime), FIRST_WITH_CDI[runtime]
    if found < least:
        return (
            f"{runtime} {found[0]}.{found[1]} cannot hand GPUs to a container by CDI. "
            f"Install {least[0]}.{least[1]} or later, or give the engine a `version` in place of its image."
        )
    if runtime == "docker":
        folders = run([runtime, "info", "--format", "{{json .CDISpecDirs}}"], check=False)
        if folders.returncode:
            return "Docker's daemon does not answer. Start it."
        if "/" not in folders.stdout:
            return (
                'Docker has CDI off, as it does before 28.2. Add "features": {"cdi": true} to /etc/docker/daemon.json '
                "and restart it, or use `runtime: podman`."
            )
    return None


def unreadable(runtime: str) -> list[Path]:
    """The specs that are too new for the runtime."""
    too_old = _version(runtime) < FIRST_WITH_GIDS[runtime]
    return [spec for spec in SPECS if too_old and "additionalGids" in read(spec)]


def offer_gpus(runtime: str) -> None:
    """Leave a spec that the runtime can read, now and whenever NVIDIA's service writes it again."""
    variables = {}
    if _version(runtime) < FIRST_WITH_GIDS[runtime]:
        settings = read(REFRESH_SETTINGS)
        theirs = re.findall(rf"^\s*{FLAGS}=(.*)$", settings, re.MULTILINE)
        flags = re.findall(r"[\w-]+", "".join(theirs[-1:]))
        variables[FLAGS] = ",".join(dict.fromkeys([*flags, NO_GIDS]))
        if NO_GIDS not in flags:  # the last assignment counts
            line = f"# hearth.sglang: this {runtime} cannot read additionalGids.\n{FLAGS}={variables[FLAGS]}\n"
            write_atomic(REFRESH_SETTINGS, f"{settings}\n{line}".lstrip())
    listed = "nvidia.com/gpu=GPU-" in run(["nvidia-ctk", "cdi", "list"], check=False).stdout
    for spec in {*unreadable(runtime), *([] if listed else SPECS[1:])}:
        run(["nvidia-ctk", "cdi", "generate", f"--output={spec}"], 300, env=variables)


def _version(runtime: str) -> tuple[int, ...]:
    return numbers(run([runtime, "--version"]).stdout)[:2]
