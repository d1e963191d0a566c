"""Pre-flight: every reason why the wanted services cannot run here, found before anything changes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...model.findings import error, warning
from ...model.specs import Finding
from ..gpu.occupancy import override
from . import gpus, ports, resources, software, system, units
from .request import Request

LEVELS = ("error", "warning", "info")
# The refusals that rest on a table of ours, a threshold or an estimate. The operator may know better.
GUESSES = (
    *("gpu-held", "gpu-stuck", "gpu-capability", "gpu-quantization", "gpu-memory", "gpu-unusable", "driver-too-old"),
    *("memory", "shared-memory", "disk", "distribution", "unit-name", "engine-checks"),
    *("cuda-repository", "driver-dkms", "lock", "podman-old", "python", "selinux"),
)


def run(request: Mapping[str, Any]) -> list[Finding]:
    """Read the host and return all findings, errors first. The keys of `request` are the fields of `Request`."""
    asked = Request(**{name: value for name, value in request.items() if value is not None})
    checks = (
        system.check,
        software.check,
        gpus.check,
        resources.memory,
        resources.shared_memory,
        resources.disk,
        ports.check,
        units.check,
    )
    findings = [finding for check in checks for finding in check(asked)]
    return sorted(findings, key=lambda finding: LEVELS.index(finding["level"]))


def excuse(findings: Sequence[Finding], ignored: Collection[str]) -> list[Finding]:
    """A refusal that rests on a guess names its override, and is a warning once that is given."""

    def judged(code: str, message: str) -> Finding:
        if code in ignored:
            return warning(code, f"{message} Ignored, as preflight_ignore asks.")
        return error(code, f"{message} {override(code)}")

    return [
        judged(each["code"], each["message"]) if each["level"] == "error" and each["code"] in GUESSES else each
        for each in findings
    ]
