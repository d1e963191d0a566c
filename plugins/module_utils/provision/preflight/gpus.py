"""The driver, and whether each service can have the cards that it names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.findings import error, info, warning
from ...model.gpus import Card, GpuFacts
from ...model.plan import overbooked
from ...model.specs import Finding, ServiceSpec
from ..gpu import diagnosis, occupancy, pci, select
from . import cards
from .request import Request, version_tuple

DRIVER_FOR_CUDA = {12: 525, 13: 580}
IDLE = "idle_gpus"
BUSY = 50  # per cent


def check(request: Request) -> Iterator[Finding]:
    services = [service for service in request.started if service.get("device", "cuda") != "cpu"]
    if not services and not request.idle_gpus:
        return
    yield from _driver(request)
    if request.facts["gpus"]:
        yield from _unseen(request.facts)
        yield from _assignments(request, services)
    elif request.facts["pci"]:
        yield from _bus(request, services)


def _driver(request: Request) -> Iterator[Finding]:
    facts = request.facts
    state, code = facts["state"], "gpu-" + facts["state"].replace("_", "-")
    if state == "no_driver" and request.driver_managed:
        yield info(code, "No NVIDIA driver is installed yet. The GPUs are checked again once it is.")
    elif state in ("reboot_pending", "broken") and request.driver_managed:
        yield warning(code, f"{facts['problem']} The GPUs are checked again after the driver's role.")
    elif state != "working":
        yield error(code, facts["problem"] or state)
    version = facts["driver"]["loaded"] or facts["driver"]["installed"]
    major = version_tuple(request.cuda_version)[0]
    least = DRIVER_FOR_CUDA.get(major, max(DRIVER_FOR_CUDA.values()))
    if version and version_tuple(version) < (least,):
        too_old = f"Driver {version} is too old for CUDA {major}, which needs {least} or later."
        if facts["container"]:
            yield error("driver-too-old", f"{too_old} Upgrade it on this container's host.")
        elif request.driver_managed:
            yield info("driver-too-old", f"{too_old} The nvidia_driver role replaces it.")
        else:
            yield error("driver-too-old", f"{too_old} Upgrade it, or let the nvidia_driver role manage it.")


def _unseen(facts: GpuFacts) -> Iterator[Finding]:
    """A container is given some of its host's cards on purpose."""
    usable = pci.usable(facts["pci"])
    if len(usable) > len(facts["gpus"]) and not facts["container"]:
        seen = {gpu.get("address") for gpu in facts["gpus"]}
        lost = ", ".join(device["address"] for device in usable if device["address"] not in seen)
        yield warning(
            "gpu-unseen",
            f"The PCI bus has {len(usable)} GPUs and the driver sees {len(facts['gpus'])}, so indexes may have moved. "
            f"Look for {lost} in `journalctl -k`.",
        )


def _bus(request: Request, services: Sequence[ServiceSpec]) -> Iterator[Finding]:
    """What can be told with no driver."""
    count = len(pci.usable(request.facts["pci"]))
    if not count:
        yield error(
            "gpu-unusable",
            "No GPU here can run CUDA 13: each is older than Turing or bound to vfio-pci. Add or release a newer card.",
        )
        return
    claims = _Claims(services)
    for owner, named in _named(request, services):
        for name in map(str, range(count) if named == "all" else named):
            if name.isdecimal() and int(name) >= len(request.facts["pci"]):
                fix = f"The PCI bus has {count}, numbered from 0. Correct `gpus`, or check the cards' seating."
                yield error("gpu-missing", f"{owner}: GPU {name} is missing. {fix}")
            else:
                yield from claims.add(name, f"GPU {name}", owner)
    for service in services:
        yield from cards.enough(service, count if service["gpus"] == "all" else len(service["gpus"]))


def _assignments(request: Request, services: Sequence[ServiceSpec]) -> Iterator[Finding]:
    present = {gpu["uuid"]: gpu for gpu in request.facts["gpus"]}
    pins = dict(request.gpu_pins)
    claims = _Claims(services)
    for (owner, named), service in zip(_named(request, services), [*services, None]):
        uuids: list[str] = []
        for part in [named] if isinstance(named, str) else [[name] for name in named]:  # so that each fault is told
            try:
                found, pins = select.pin(part, request.facts, pins)
                uuids += found
            except HearthError as failure:
                yield error("gpu-missing", f"{owner}: {failure}")
        for uuid in uuids:
            if uuid not in claims.owners:
                yield from _occupancy(request, owner, present[uuid])
            yield from claims.add(uuid, occupancy.label(present[uuid]), owner)
        if service:
            yield from cards.enough(service, len(uuids) if isinstance(named, str) else len(named))
            yield from cards.suitable(service, [present[uuid] for uuid in dict.fromkeys(uuids)], request.cuda_version)


def _named(request: Request, services: Sequence[ServiceSpec]) -> list[tuple[str, Sequence[int | str] | str]]:
    return [*((service["name"], service["gpus"]) for service in services), (IDLE, request.idle_gpus)]


class _Claims:
    """The inventory cannot tell that an index and a UUID are one card."""

    def __init__(self, services: Sequence[ServiceSpec]) -> None:
        self.shares = {service["name"]: share for service in services if (share := service.get("gpu_share"))}
        self.owners: dict[str, list[str]] = {}

    def add(self, key: str, card: str, owner: str) -> Iterator[Finding]:
        earlier = self.owners.get(key, [])
        owners = self.owners[key] = [*earlier, owner]
        if owner in earlier:
            yield error("gpu-twice", f"{owner}: {card} is listed twice. List each card once.")
        elif earlier and not {earlier[-1], owner} <= self.shares.keys():
            fix = "Give each its own card." if owner == IDLE else "Give each its own card, or each a gpu_share."
            yield error("gpu-shared", f"{card} is given to both {earlier[-1]} and {owner}. {fix}")
        elif overbooked(self.shares.get(each, 0) for each in owners):
            listed = ", ".join(f"{each} {self.shares[each]:g}" for each in owners if each in self.shares)
            yield error("gpu-shared", f"The shares of {card} add up to more than 1: {listed}. Lower a gpu_share.")


def _occupancy(request: Request, owner: str, gpu: Card) -> Iterator[Finding]:
    card, users = f"{owner}: {occupancy.label(gpu)}", occupancy.users(gpu)
    ours = [holder for holder in gpu["holders"] if request.owns(holder["pid"], holder["unit"])]
    strangers = [holder for holder in users if holder not in ours]
    if ours and not strangers:
        return
    load, used = gpu.get("utilization") or 0, gpu["memory_used"]
    if found := occupancy.obstacle({**gpu, "holders": [each for each in gpu["holders"] if each not in ours]}):
        # In a container the driver may hide every process, ours too.
        may_be_ours = not strangers and request.facts["container"] and (request.own_units or request.own_pids)
        yield (warning if may_be_ours else error)(found.code, f"{owner}: {found.message}")
    elif used > occupancy.CONTEXT_MEMORY:
        effect = "" if owner == IDLE else " SGLang will have that much less, which the fit estimate does not count."
        yield warning("gpu-desktop", f"{card} has {human_bytes(used)} in use, which we take for a desktop.{effect}")
    elif load >= BUSY and not gpu["holders"]:
        yield warning(
            "gpu-load",
            f"{card} read {load} % busy with no compute process. A display does that, and so does a card that is "
            f"not in persistence mode. If it stays so, see `nvidia-smi -q` for errors. {diagnosis.KERNEL_LOG}",
        )
