"""What a controller asks of each host before it decides for all of them."""

from __future__ import annotations

from ...model.machine import Machine
from ...model.protocol import Caller, Glance, Glanced, ReadPast, ReadPins, Recalled
from ...model.release import StoredRelease
from ...serving.change.lease import open_promotion_run
from ...serving.generation import past
from ...serving.generation.state import load_state, releases_of
from ...serving.opening.rollback import halt
from ...serving.release.store import load_releases
from ...serving.reports.overview import overview
from ..machine.config import stored_config
from .pins import read_pins


def read_past(machine: Machine, caller: Caller, request: ReadPast) -> Recalled:
    open_run = open_promotion_run(machine)
    found = past.past(load_state(machine), load_releases(machine), open_run, request.service)
    recalled = Recalled(overview=overview(machine), past=found)
    if request.halt and not caller.check_mode and stored_config():
        halt(machine, caller)
    return recalled


def glance(machine: Machine, caller: Caller, request: Glance) -> Glanced:
    state, releases = load_state(machine), load_releases(machine)
    packages = {}
    for name in releases_of(state.current):
        release = releases.get(name)
        if isinstance(release, StoredRelease):
            build = machine.builds.status(machine.layout, release.engine["build"])
            packages[release.engine["build"]] = build["packages"] if build else []
    standing = past.standing(state, open_promotion_run(machine))
    return Glanced(standing=standing, pinned=read_pins(machine, caller, ReadPins()), packages=packages)
