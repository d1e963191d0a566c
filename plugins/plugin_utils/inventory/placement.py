"""Where a service runs: its GPUs, its nodes, and the parallelism that must match them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Union

from ...module_utils.base.errors import HearthError
from ...module_utils.model.plan import overbooked
from ...module_utils.model.specs import Cluster, ServiceSpec
from ...module_utils.sglang.reserved import DP, DP_ATTENTION, NODE_COUNT, SIZES, TP
from ...module_utils.sglang.resolved.parallelism import tp_groups, with_tp_size
from . import values
from .problems import Problems

Gpus = Union[list[Union[int, str]], str]
_UUID = re.compile(r"gpu-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_RANGE = re.compile(r"(0|[1-9][0-9]{0,2})(?:-(0|[1-9][0-9]{0,2}))?")
_FORMS = 'Write indexes, as [0, 1] or "0-7", UUIDs from `nvidia-smi -L`, or all.'


def gpus(value: Any) -> Gpus:
    """Sorted indexes and UUIDs, or "all"."""
    if any(isinstance(item, (bool, dict, list)) or item is None for item in values.items(value)):
        raise HearthError(f"This does not name GPUs. {_FORMS}")
    written = ",".join(str(item) for item in values.items(value)).strip().strip("[]").lower()
    if written == "all":
        return "all"
    found: list[int | str] = []
    for word in re.findall(r"[^,\s]+", re.sub(r"\s*-\s*", "-", written)):
        uuid, span = _UUID.fullmatch(word), _RANGE.fullmatch(word)
        if uuid:
            found.append(f"GPU-{uuid[1]}")
        elif span and int(span[1]) <= int(span[2] or span[1]):
            found.extend(range(int(span[1]), int(span[2] or span[1]) + 1))
        else:
            raise HearthError(f"{word} is not a GPU. {_FORMS}")
    for gpu in found:
        if found.count(gpu) > 1:
            raise HearthError(f"GPU {gpu} is listed twice. List it once.")
    return sorted(found, key=lambda gpu: (isinstance(gpu, str), gpu))


def share(value: Any) -> float | None:
    """None for the whole card, so that writing 1 restarts nothing."""
    try:
        number = round(values.number(value), 6)
    except HearthError:
        number = 0
    if not 0 < number <= 1:
        raise HearthError(f"It is {values.kind(value)}. Write a part of each card, above 0 and up to 1, as 0.25.")
    return number if number < 1 else None


def cluster(nodes: Sequence[str], host: str, port: int, address_of: Callable[[str], str | None]) -> Cluster:
    address = values.matching(address_of(nodes[0]), r"[\w.:\[\]-]+", f"Set sglang_node_address for {nodes[0]}.")
    address = f"[{address}]" if ":" in address and not address.startswith("[") else address
    return {"hosts": list(nodes), "rank": nodes.index(host), "address": f"{address}:{port}"}


def nodes(value: Any, address_of: Callable[[str], str | None]) -> list[str]:
    names = values.words(value)
    for name in names:
        if names.count(name) > 1:
            raise HearthError(f"{name} is listed twice. List each host once, rank 0 first.")
        if address_of(name) is None:
            raise HearthError(f"{name} is not a host of this inventory. Use the names that the inventory uses.")
    return names


def local_ranks(service: ServiceSpec) -> int | None:
    """How many engine processes run on this host; None if only the host can say."""
    if service["gpus"] and service["gpus"] != "all":
        return len(service["gpus"])
    args = service["args"]
    if service["device"] == "cuda" and TP not in args:
        return None
    return max(1, int(args.get(TP, 1)) * tp_groups(args) // int(args.get(NODE_COUNT, 1)))


def settle_parallelism(args: dict[str, Any], cards: Gpus, node_count: int, problems: Problems) -> None:
    """Give tp-size its default, or check it. With `gpus: all` that is left to the host, which knows the count."""
    others = tp_groups(args)
    if node_count > 1 and args.get(DP, 1) > 1 and not args.get(DP_ATTENTION):
        problems.error(f"args.{DP}", "SGLang has no replicas across nodes. Remove it, or remove nodes.")
        return
    if cards == "all" or not cards:
        if not cards and node_count > 1 and others == 1:
            args.setdefault(TP, node_count)
        if TP in args and args[TP] * others % node_count:
            problems.error(f"args.{TP}", f"Its ranks do not divide among {node_count} nodes. Use a multiple.")
        return
    total = len(cards) * node_count
    args.update(with_tp_size(args, len(cards), node_count))
    needed = args.get(TP, 1) * others
    if needed != total:
        sizes = " with ".join(f"{flag} {args[flag]}" for flag in SIZES if flag in args)
        have = f"{len(cards)}" + (f" on each of {node_count} nodes" if node_count > 1 else "")
        other_fix = f", or set `{TP}: {total // others}` under args" if total % others == 0 else ""
        problems.error(
            "gpus",
            f"{sizes} takes {needed} GPU{'s' * (needed > 1)}, and gpus names {have}. "
            f"List that many (gpus holds indexes, not a count){other_fix}.",
        )


class Owner(NamedTuple):
    label: str  # in messages
    cards: Gpus
    service: str | None = None  # its name, if it is a service
    share: float | None = None


def check_owners(owners: Sequence[Owner], problems: Problems) -> None:
    """No GPU may have two owners, unless each has a share."""
    users = [owner for owner in owners if owner.cards]
    _check_shares([owner for owner in users if owner.share], problems)
    for index, owner in enumerate(users):
        for other in users[:index]:
            if owner.share and other.share:
                continue
            sharing = " To run both on one card, give each a gpu_share below 1." if other.service else ""
            if "all" in (owner.cards, other.cards):
                first, second = (owner, other) if owner.cards == "all" else (other, owner)
                message = f"It takes all GPUs (the default), but {second.label} names some too. List the GPUs of each."
                problems.about(first.label).error("gpus", message + sharing)
            elif shared := [str(gpu) for gpu in owner.cards if gpu in other.cards]:
                message = f"GPU {', '.join(shared)} also belongs to {other.label}. Give each GPU one owner"
                parking = ", or park one with `state: stopped`." if owner.service else "."
                problems.about(owner.label).error("gpus", message + parking + sharing)


def _check_shares(users: Sequence[Owner], problems: Problems) -> None:
    named = dict.fromkeys(gpu for owner in users if owner.cards != "all" for gpu in owner.cards)
    told = []
    for gpu in named or ["all"]:
        owners = [owner for owner in users if owner.cards == "all" or gpu in owner.cards]
        if owners not in told and overbooked(owner.share or 0 for owner in owners):
            told.append(owners)
            listed = ", ".join(f"{owner.service} {owner.share:g}" for owner in owners)
            card = f"GPU {gpu}" if named else "each GPU"
            message = f"The shares of {card} add up to more than 1: {listed}. Lower one, or move a service."
            problems.about(owners[-1].label).error("gpu_share", message)
