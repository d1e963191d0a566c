"""Failing /health while the host still serves, so that a balancer sends its callers elsewhere.

The router reads the mark for each request. It outlasts a boot, and only maintenance lifts it, since nothing else knows
whether the work on the host is done.
"""

from __future__ import annotations

from ...base.records import read_dispensable
from ...model.machine import Machine
from ...model.status import OutOfService
from ...provision.router.places import Places


def load(machine: Machine) -> OutOfService | None:
    """The mark, if the host has one. The router heeds a damaged one too, so that is taken for the operator's."""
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


def take_out_until_boot(machine: Machine) -> None:
    machine.disk.write(Places.of(machine.layout).draining, "The host is shutting down.\n")


def is_heeded(machine: Machine) -> bool:
    """Whether the router knows of the mark. That of version 0.2.0 does not."""
    places = Places.of(machine.layout)
    return bytes(places.out_of_service) in (machine.disk.read(places.config) or b"")
