"""Failing /health while the host still serves, so that a balancer sends its callers elsewhere.

There are two marks, which the router reads for each request. A change *drains* some aliases. That mark ends with the
change, so the guard lifts it when a controller dies. Maintenance takes the whole host *out of service*. That mark
outlasts a boot, and only maintenance lifts it, since nothing else knows whether the work on the host is done.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...base.records import read_dispensable
from ...model.machine import Machine
from ...model.status import OutOfService
from ...provision.router.places import Places


def begin_drain(machine: Machine, aliases: Iterable[str]) -> None:
    """Fail the health of these aliases until the open change ends, or waits for approval."""
    machine.disk.write_record(Places.of(machine.layout).draining, {"aliases": sorted(aliases)})


def end_drain(machine: Machine) -> None:
    path = Places.of(machine.layout).draining
    if machine.disk.modified(path) is not None:
        machine.disk.remove(path)


def await_notice(machine: Machine) -> None:
    """Give a balancer that polls /health the time to see it fail."""
    machine.clock.sleep(machine.config.drain_notice)


def load(machine: Machine) -> OutOfService | None:
    """The lasting mark. The router heeds a damaged one too, so that is taken for the operator's."""
    path = Places.of(machine.layout).out_of_service
    written = machine.disk.modified(path)
    if written is None:
        return None
    record = read_dispensable(machine.disk, path) or {}
    return OutOfService(since=record.get("since", written), run=record.get("run", ""), kept=record.get("kept", True))


def take_out(machine: Machine, run: str, kept: bool) -> None:
    before = load(machine)
    mark = OutOfService(since=before["since"] if before else machine.clock.time(), run=run, kept=kept)
    machine.disk.write_record(Places.of(machine.layout).out_of_service, mark)


def put_back(machine: Machine) -> None:
    machine.disk.remove(Places.of(machine.layout).out_of_service)
