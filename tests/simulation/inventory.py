"""The inventories that simulated operators write."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ansible_collections.hearth.sglang.plugins.module_utils.sglang.sleep import FLAGS
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

from .machine import CONFIG

APPROVAL_EXPIRY = 600
LEGACY = {"name": "old", "unit": "old.service", "port": 8100, "served_name": "old", "aliases": ["old"], "gpus": [3]}


class Service(NamedTuple):
    name: str
    cards: tuple
    aliases: tuple
    version: int = 0  # also picks the model
    trait: str = ""
    gates: int = 0  # which edition of them; BULKY's have long cases
    state: str = "started"
    memory: int = 30
    standby: str = ""  # what of it has to leave a shared card: its weights, or only its pool
    share: float | None = None
    allow_downtime: bool = False
    folder: str = ""  # of the user's, in place of a model from the hub


BULKY = -1
NAMES = "abc"
EDITS = ["release"] * 3 + ["move", "move", "widen", "narrow", "narrow", "gates", "alias", "state", "retire", "revert"]
EDITS += ["standby", "swap"]

_SAVING = dict.fromkeys(FLAGS, True)
_ARGS = {"": {}, "weights": _SAVING, "pool": {**_SAVING, "max-total-tokens": 60_000}}


@cache
def _resolved():
    """Resolving is slow and is not the subject, so one service is resolved and then varied."""
    service = {"name": "any", "model": "org/any", "gpus": [0], "engine": {"version": "0.0.1"}}
    return resolve({"sglang_services": [service], "sglang_adopt": [LEGACY]})


def _spec(service):
    (base,) = _resolved()["services"]
    case = {"name": "long", "prompt": "words " * 60_000, "expect": "words"}
    health = {"extra_body": case} if service.gates == BULKY else {"max_tokens": 100 + service.gates}
    from_hub = {"repo": f"org/{service.name}{service.version // 2}", "revision": "main"}
    return {
        **base,
        "name": service.name,
        "aliases": list(service.aliases),
        "served_name": f"{service.name}{service.version}",
        "gpus": list(service.cards),
        "gpu_share": service.share,
        "checkpoint": {"path": service.folder} if service.folder else from_hub,
        "args": _ARGS[service.standby],
        "standby": bool(service.standby),
        "env": {"TRAIT": service.trait},
        "needs": {"host_memory_gb": service.memory},
        "gates": {"health": health},
        "state": service.state,
        "allow_downtime": service.allow_downtime,
    }


def legacy_spec():
    return _resolved()["adopt"][0]


def inventory(services, adopt=False, approval="none", update_gpu_pins=False, allow_downtime=True, **options):
    promote = {"approval": approval, "approval_expiry": APPROVAL_EXPIRY, "allow_empty": True}
    promote.update({"reinstall": False, "require_way_back": True, **options})
    wanted = {"services": [_spec(each) for each in sorted(services)], "adopt": [legacy_spec()] if adopt else []}
    return {
        "wanted": {**_resolved(), **wanted},
        "config": CONFIG.to_dict(),
        "settings": {"checkpoint": {}, "cuda": {}, "sglang_build": {}, "promote": promote},
        "agent": "",
        "pins": {},
        "restart": [],
        "knows_pins": False,
        "update_pins": False,
        "update_gpu_pins": update_gpu_pins,
        "allow_downtime": allow_downtime,
    }


def edited(before, edit, name, version, trait):
    """The services after one edit. They would pass validation. Editing one that is not there adds it."""
    services, old = dict(before), before.get(name)
    free = [n for n in (3, 0, 1, 2) if all(n not in each.cards for each in before.values())]
    if old is None:
        added = Service(name, tuple(free[-1:]), (name,), version, trait)
        return _parked_for({**services, name: added}, name) if free else services
    if edit == "retire":
        del services[name]
        return services
    if edit == "swap":  # the next service is put on its cards and aliases
        other = NAMES[(NAMES.index(name) + 1) % len(NAMES)]
        services[other] = before.get(other, old)._replace(
            name=other, cards=old.cards, aliases=old.aliases, state="started"
        )
        return _parked_for(services, other)
    new = old._replace(version=version, trait=trait)
    services[name] = {
        "move": new._replace(cards=tuple(free[:1]) or old.cards),
        "widen": new._replace(cards=(*old.cards, *free[-1:])),
        "narrow": new._replace(cards=old.cards[:1]),
        "gates": old._replace(gates=version),
        "alias": old._replace(aliases=(name,) if "main" in old.aliases else (name, "main")),
        "standby": new._replace(standby={"": "weights", "weights": "pool", "pool": ""}[old.standby]),
        "state": old._replace(state="stopped" if old.state == "started" else "started"),
    }.get(edit, new)
    for other in services.keys() - {name} if "main" in services[name].aliases else ():
        services[other] = services[other]._replace(aliases=tuple(set(services[other].aliases) - {"main"}))
    return _parked_for(services, name)


def _parked_for(services, name):
    """Parks those whose cards or aliases this service needs."""
    claims = {*services[name].cards, *services[name].aliases} if services[name].state == "started" else set()
    rivals = [each for each in services.values() if each.name != name and claims & {*each.cards, *each.aliases}]
    return {**services, **{each.name: each._replace(state="stopped") for each in rivals}}
