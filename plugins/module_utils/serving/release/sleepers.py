"""The releases on standby. Their records are under /run, since a reboot ends them too.

SGLang dies if it is asked to generate while asleep, to sleep while busy, or to wake while awake. So a record is
written before each transition, and nothing is sent to a release that has one, except by change/standby.py.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from ...base.errors import HearthError
from ...base.files import from_record
from ...base.layout import Layout
from ...base.progress import human_bytes
from ...base.records import read_dispensable
from ...model.machine import Machine, Server
from ...provision.gpu.occupancy import CONTEXT_MEMORY

NOISE = CONTEXT_MEMORY // 2  # between two readings of a card on which nothing happened


class Rest(TypedDict):
    """How a release is to wait."""

    successor: str  # it waits for as long as this release serves
    tags: list[str]  # what SGLang takes off the cards; nothing, if the successor has other cards
    copy: int  # bytes of weights that go to host memory
    stays: int  # bytes that we expect to stay on each card


@dataclass
class Sleeper:
    phase: Literal["falling", "resting", "waking"]
    rest: Rest
    invocation: str
    pids: list[int]
    until: float  # on the monotonic clock
    awake: dict[str, int] = field(default_factory=dict)  # each card's memory in use, before it slept
    left: dict[str, int] = field(default_factory=dict)  # and after

    @property
    def asleep(self) -> bool:
        return bool(self.rest["tags"])

    def is_intact(self, server: Server) -> bool:
        return server.state == "running" and server.invocation == self.invocation


def record_path(layout: Layout, release_id: str) -> Path:
    """While this file exists, the release's unit does not start."""
    return layout.run / "standby" / release_id / "sleeper.json"


def load(machine: Machine) -> dict[str, Sleeper]:
    names = [folder.name for folder in machine.disk.folders(machine.layout.run / "standby")]
    records = {name: read_dispensable(machine.disk, record_path(machine.layout, name)) for name in names}
    return {name: from_record(Sleeper, record) for name, record in records.items() if record}


def save(machine: Machine, release_id: str, sleeper: Sleeper) -> None:
    machine.disk.write_record(record_path(machine.layout, release_id), asdict(sleeper))


def forget(machine: Machine, release_id: str) -> None:
    machine.disk.remove(record_path(machine.layout, release_id).parent)


def memory_in_use(machine: Machine, uuids: Sequence[str]) -> dict[str, int]:
    """By card, not by process: in a container the driver may not say whose the memory is."""
    found = {gpu["uuid"]: gpu["memory_used"] for gpu in machine.cards.facts(probe=False, holders=False)["gpus"]}
    if lost := [uuid for uuid in uuids if uuid not in found]:
        raise HearthError(f"The driver no longer sees {', '.join(lost)}, so the host needs a reboot.")
    return {uuid: found[uuid] for uuid in uuids}


def exceeds(used: Mapping[str, int], limits: Mapping[str, int]) -> list[str]:
    return [uuid for uuid, limit in limits.items() if used[uuid] > limit + NOISE]


def until_free(machine: Machine, uuids: Sequence[str]) -> None:
    """Wait until the cards hold nothing but what a sleeper left on them."""
    config, living = machine.config, [each for each in load(machine).values() if machine.servers.alive(each.pids)]
    left = {uuid: size for each in living for uuid, size in each.left.items() if uuid in uuids}
    if others := [uuid for uuid in uuids if uuid not in left]:
        machine.cards.until_free(others, config.stop_timeout, config.ignore)
    give_up = machine.clock.monotonic() + config.stop_timeout
    while left and (held := exceeds(used := memory_in_use(machine, list(left)), left)):
        if machine.clock.monotonic() > give_up:
            if "gpu-held" in config.ignore:
                return
            raise HearthError(
                f"After {config.stop_timeout:g} s, {held[0]} has {human_bytes(used[held[0]])} in use, of which a "
                f"sleeping release accounts for {human_bytes(left[held[0]])}. Stop what holds the rest: see nvidia-smi."
            )
        machine.clock.sleep(0.1)
