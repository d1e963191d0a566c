"""What to ask of each host, so that together they go back to where the operator means. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from ...module_utils.base.errors import HearthError
from ...module_utils.model.past import Editions, Past, Served
from ...module_utils.model.protocol import Wish
from .order import newest_runs

Pasts = Mapping[str, Past]


@dataclass
class Offer:
    """A rollback that the operator could ask for instead."""

    wish: Wish
    hosts: list[str]  # that it concerns
    limited: bool = False  # it has to be kept to them
    checked: bool = False  # each of them has found that it can


class Refusal(HearthError):
    """The rollback would be a guess, or would do harm."""

    def __init__(self, reason: str, offers: Iterable[Offer] = ()) -> None:
        super().__init__(reason)
        self.offers = list(offers)


@dataclass
class Aim:
    wishes: dict[str, Wish]  # by host
    change: str = ""  # that is undone
    offers: list[Offer] = field(default_factory=list)  # if there is nothing to undo


def aim(wish: Wish, pasts: Pasts) -> Aim:
    """Raises Refusal if what the hosts remember leaves more than one meaning, or none."""
    if wish.to is not None and not wish.change:
        found = Aim({host: wish for host, past in pasts.items() if remembers(past, wish.service)})
    else:
        change = wish.change or _newest_change(wish, pasts)
        found = Aim(undoing(replace(wish, change=change), pasts), change)
        if not found.wishes and wish.change:
            reason = f"No host serves what change {change} brought. status.yml lists the changes."
            raise Refusal(reason, _last_changes(wish, pasts))
        if not found.wishes:
            found.offers = _last_changes(wish, pasts)
    if wish.to is not None:
        found.wishes = _to_one_generation(wish, found.wishes, pasts)
    return found


def contents(services: Editions, only: str | None = None) -> dict[str, str]:
    return {name: edition["content"] for name, edition in services.items() if only in (None, name)}


def serving(past: Past) -> Served:
    return next(each for each in past["generations"] if each["number"] == past["committed"])


def made_by(past: Past, run: str) -> Served | None:
    return next((each for each in reversed(past["generations"]) if run and each["run"] == run), None)


def remembers(past: Past, service: str | None) -> bool:
    return any(contents(each["services"], service) for each in past["generations"])


def undoing(wish: Wish, pasts: Pasts) -> dict[str, Wish]:
    """The hosts that have the change, each with the id that it has there. A host that caught up later has another.

    A host that has just undone it takes part again, which finishes and proves its rollback.
    """
    held = {}  # host -> the ids of what it has just gone back from, and only then of what it serves
    for host, past in pasts.items():
        held[host] = [past["open"]] if past["open"] else []
        held[host] += [*past["undone"], *past["in_force"]]
    found = {host: wish for host, runs in held.items() if wish.change in runs}
    brought = [_brought(pasts[host], wish) for host in found]
    for host, past in pasts.items():
        for run in held[host]:
            own = replace(wish, change=run)
            served = _brought(past, own)
            if served and served in brought:
                found.setdefault(host, own)
    return {host: found[host] for host in pasts if host in found}


def _brought(past: Past, wish: Wish) -> dict[str, str] | None:
    """What a host served after a change. None if other hosts could not tell, as when a service only changed cards."""
    run = wish.change or ""
    made = made_by(past, past["in_force"][0] if run in past["in_force"] else run)
    if made is None:
        return None
    now = contents(made["services"], wish.service)
    for each in past["generations"]:
        if each["number"] == made["replaced"] and contents(each["services"], wish.service) == now:
            return None
    return now


def _newest_change(wish: Wish, pasts: Pasts) -> str:
    runs = newest_runs(pasts)
    if not runs:
        return ""
    meanings: list[Offer] = []
    for run in runs:
        hosts = list(undoing(replace(wish, change=run), pasts))
        if all(hosts != each.hosts for each in meanings):
            meanings.append(Offer(replace(wish, change=run), hosts))
    if len(meanings) > 1:
        raise Refusal(
            f"The changes {', '.join(runs)} were made without sight of each other, so none is known to be the newest.",
            [each for each in meanings if each.hosts],
        )
    _require_no_maintenance(meanings[0], wish, pasts)
    return runs[0]


def _require_no_maintenance(newest: Offer, wish: Wish, pasts: Pasts) -> None:
    """Hosts that were parked while others serve are probably being worked on, and are not what went wrong."""
    parked = [pasts[host] for host in newest.hosts]
    if not parked or not all(past["only_parks"] and not past["undone"] and not past["open"] for past in parked):
        return
    services = {name for past in parked for name in contents(serving(past)["services"], wish.service)}
    others = {host: past for host, past in pasts.items() if host not in newest.hosts}
    if any(services & serving(past)["services"].keys() for past in others.values()):
        raise Refusal(
            f"The newest change only parked services on {', '.join(newest.hosts)}, which may be meant to stay so.",
            [*_last_changes(wish, others, limited=True), newest],
        )


def _last_changes(wish: Wish, pasts: Pasts, limited: bool = False) -> list[Offer]:
    """The newest of the changes that are served."""
    served = {host: Past(**{**past, "newest": past["in_force"][0]}) for host, past in pasts.items()}
    offers: list[Offer] = []
    for run in newest_runs(served):
        other = replace(wish, change=run)
        hosts = list(undoing(other, pasts))
        if all(hosts != each.hosts for each in offers):
            offers.append(Offer(other, hosts, limited))
    return offers


def _to_one_generation(wish: Wish, wishes: dict[str, Wish], pasts: Pasts) -> dict[str, Wish]:
    """Give each host its own number for the generation that is named."""
    concerned = {host: pasts[host] for host in wishes}
    if isinstance(wish.to, str):
        numbers = generation_of(wish.to, wish.service, concerned)
        if not numbers:
            raise Refusal(f"No host has a generation that change {wish.to} made. status.yml lists them.")
        return {host: replace(wishes[host], to=number) for host, number in numbers.items()}
    _require_one_meaning(wish, concerned)
    return wishes


def _require_one_meaning(wish: Wish, pasts: Pasts) -> None:
    """A number has to stand for the same generation on every host."""
    named = {}
    for host, past in pasts.items():
        for generation in past["generations"]:
            if generation["number"] == wish.to:
                named[host] = generation
    if not named:
        raise Refusal(f"No host has a generation {wish.to}. status.yml lists them.")
    meanings: list[list[Served]] = []
    for generation in named.values():
        alike = [each for each in meanings if any(_is_same(generation, other, wish.service) for other in each)]
        meanings = [each for each in meanings if each not in alike] + [[*chain(*alike), generation]]
    if len(meanings) == 1 and len(named) == len(pasts):
        return
    offers = []
    for run in filter(None, (each[0]["run"] for each in meanings)):
        offers.append(Offer(replace(wish, to=run), list(generation_of(run, wish.service, pasts)), limited=True))
    raise Refusal(f"Each host numbers its own generations, and {wish.to} is not the same one on all.", offers)


def _is_same(one: Served, other: Served, service: str | None) -> bool:
    if one["run"] and one["run"] == other["run"]:
        return True
    return contents(one["services"], service) == contents(other["services"], service)


def generation_of(run: str, service: str | None, pasts: Pasts) -> dict[str, int]:
    """Each host's number for the generation that a change made there, or else for one that serves the same."""
    made = {host: made_by(past, run) for host, past in pasts.items()}
    served = [contents(each["services"], service) for each in made.values() if each]
    numbers = {}
    for host, past in pasts.items():
        alike = [each for each in past["generations"] if contents(each["services"], service) in served]
        generation = made[host] or (alike[-1] if alike else None)
        if generation:
            numbers[host] = generation["number"]
    return numbers
