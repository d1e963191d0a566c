"""Whether `sglang-<service>`, the name by which a person reaches a service's unit, is somebody else's."""

from __future__ import annotations

from collections.abc import Iterator

from ...base.system import systemd
from ...model.findings import error, warning
from ...model.specs import Finding
from .request import Request


def check(request: Request) -> Iterator[Finding]:
    for name in (service["name"] for service in request.services):
        unit = f"sglang-{name}.service"
        path = systemd.defined_at(unit, request.root)
        if path is None:
            continue
        meaning = f"`systemctl stop sglang-{name}` and the like reach that unit, and never the service."
        if name in request.known_services or {unit, f"sglang-{name}"} & set(request.adopted_units):
            yield warning("unit-name", f"The service {name} is named like {path}. {meaning}")
        else:
            yield error(
                "unit-name",
                f"The service {name} is named like the existing {path}. {meaning} Rename the service, remove that "
                "unit, or list it under sglang_adopt so that the service replaces it.",
            )
