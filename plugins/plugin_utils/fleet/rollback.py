"""The two decisions of rollback.yml: what to ask of each host, and, once they have answered, whether to go ahead."""

from __future__ import annotations

from ...module_utils.model.past import Past
from ...module_utils.model.protocol import Wish
from .aim import Aim, Refusal, aim, remembers
from .clearance import Clearance
from .run import FAILING, Fleet


def _pasts(fleet: Fleet) -> dict[str, Past]:
    return {host: each.past for host, each in fleet.items() if each.past and each.outcome not in FAILING}


def choose(wish: Wish, fleet: Fleet) -> Aim:
    """Give each host that is to take part its wish. A host that is alone decides for itself."""
    pasts = _pasts(fleet)
    if len(fleet) == 1 or not pasts:
        found = Aim(dict.fromkeys(pasts, wish))
    else:
        _skip_hosts_without(wish.service, pasts, fleet)
        found = aim(wish, pasts)
    for host, own in found.wishes.items():
        fleet[host].wish = own
    return found


def _skip_hosts_without(service: str | None, pasts: dict[str, Past], fleet: Fleet) -> None:
    if not service:
        return
    without = [host for host, past in pasts.items() if not remembers(past, service)]
    if len(without) == len(pasts):
        known = {name for past in pasts.values() for each in past["generations"] for name in each["services"]}
        names = ", ".join(sorted(known)) or "none"
        raise Refusal(f"There is no service '{service}' on any host that was read. The services are: {names}.")
    for host in without:
        fleet[host].message = f"Skipped: it has no service '{service}'."


def needs_check(fleet: Fleet) -> bool:
    """A host that is alone, and has never shared a model, checks for itself when its turn comes."""
    for past in _pasts(fleet).values():
        shares = any(edition["ranks"] for each in past["generations"] for edition in each["services"].values())
        if shares or len(fleet) > 1:
            return True
    return False


def clear(wish: Wish, fleet: Fleet) -> list[str]:
    """The hosts that go back. Raises Refusal unless all of them can, and that leaves the fleet whole."""
    pasts = _pasts(fleet)
    asked = {host: each for host, each in fleet.items() if each.wish}
    Clearance(
        wish=wish,
        wishes={host: each.wish for host, each in asked.items() if each.wish},
        pasts=pasts,
        absent=[host for host in fleet if host not in pasts],
        destinations={host: each.destination for host, each in asked.items() if each.destination},
        obstacles={host: each.obstacle for host, each in asked.items() if each.obstacle},
    ).require()
    return [host for host in asked if host in pasts]


def announcement(hosts: list[str], fleet: Fleet) -> list[str]:
    """Which changes are undone where. A host that has already gone back says so itself."""
    undone: dict[str, list[str]] = {}
    for host in hosts:
        wish, past = fleet[host].wish, fleet[host].past
        if wish and wish.change and past and wish.change in (past["open"], *past["in_force"]):
            undone.setdefault(wish.change, []).append(host)
    return [f"Undoing change {change} on {', '.join(names)}." for change, names in undone.items()]
