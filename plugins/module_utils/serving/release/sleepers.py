"""The releases on standby. Their records are under /run, since a reboot ends them too.

SGLang dies if it is asked to generate while asleep, to sleep while busy, or to wake while awake. So a record is
written before each transition, and nothing is sent to a release that has one, except by actions/standby.py.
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
from ...provision.gpu.occupancy import CONTEXT_MEMORY, HELD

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
    """Where a sleeper's record is. While it exists, the release's unit does not start."""
    return layout.run / "standby" / release_id / "sleeper.json"


def load(machine: Machine) -> dict[str, Sleeper]:
    found = {}
    for folder in machine.disk.folders(machine.layout.run / "standby"):
        record = read_dispensable(machine.disk, record_path(machine.layout, folder.name))
        if record:
            found[folder.name] = from_record(Sleeper, record)
    return found


def save(machine: Machine, release_id: str, sleeper: Sleeper) -> None:
    machine.disk.write_record(record_path(machine.layout, release_id), asdict(sleeper))


def forget(machine: Machine, release_id: str) -> None:
    machine.disk.remove(record_path(machine.layout, release_id).parent)


def memory_in_use(machine: Machine, uuids: Sequence[str]) -> dict[str, int]:
    """The bytes in use on each card. In a container the driver may not say which process has them."""
    found = {}
    for gpu in machine.cards.facts(probe=False, holders=False)["gpus"]:
        if gpu["uuid"] in uuids:
            found[gpu["uuid"]] = gpu["memory_used"]
    lost = [uuid for uuid in uuids if uuid not in found]
    if lost:
        raise HearthError(f"The driver no longer sees {', '.join(lost)}, so the host needs a reboot.")
    return found


def exceeds(used: Mapping[str, int], limits: Mapping[str, int]) -> list[str]:
    return [uuid for uuid, limit in limits.items() if used[uuid] > limit + NOISE]


def until_free(machine: Machine, uuids: Sequence[str]) -> None:
    """Wait until the cards hold nothing but what a sleeper left on them."""
    config = machine.config
    left = {}
    for sleeper in load(machine).values():
        if machine.servers.alive(sleeper.pids):
            left.update({uuid: size for uuid, size in sleeper.left.items() if uuid in uuids})
    others = [uuid for uuid in uuids if uuid not in left]
    if others:
        machine.cards.until_free(others, config.stop_timeout, config.ignore)
    if not left:
        return
    give_up = machine.clock.monotonic() + config.stop_timeout
    while True:
        used = memory_in_use(machine, list(left))
        held = exceeds(used, left)
        if not held:
            return
        if machine.clock.monotonic() > give_up:
            break
        machine.clock.sleep(0.1)
    if HELD not in config.ignore:
        card = held[0]
        raise HearthError(
            f"After {config.stop_timeout:g} s, {card} has {human_bytes(used[card])} in use, of which a "
            f"sleeping release accounts for {human_bytes(left[card])}. Stop what holds the rest: see nvidia-smi."
        )
