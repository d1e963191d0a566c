"""The guard's thread that gives the router a renewed certificate."""

from __future__ import annotations

from ...model.machine import Machine
from ...provision.router import certificate
from ...provision.router.places import Places


def keep_renewing(machine: Machine) -> None:
    certificate.keep_renewing(Places.of(machine.layout), machine.log)
