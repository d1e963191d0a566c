"""What hearth-shutdown.service does as it stops, which is after the guard and before the engines and the router."""

from __future__ import annotations

from ..base.system.systemd import systemctl
from ..model.machine import Machine
from ..model.plan import Step
from ..serving.change import draining, out_of_service
from ..serving.change.routing import current_routes, reroute


def let_requests_finish(machine: Machine) -> None:
    if systemctl("is-system-running", check=False).strip() != "stopping":
        return  # only the unit is being stopped
    routes = current_routes(machine)
    if not any(routes.values()):
        return
    if not out_of_service.load(machine):
        out_of_service.take_out_until_boot(machine)
        machine.clock.sleep(machine.config.drain_notice)
    reroute(machine, Step("withdraw", routes=dict.fromkeys(routes)), {})
    for unfinished in draining.drain_all(machine):
        machine.log(unfinished)
