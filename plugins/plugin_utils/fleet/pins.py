"""Which commit, image, lock or recipe each host of a run is to keep to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from ...module_utils.model.past import Standing
from ...module_utils.model.pins import pins_of
from ...module_utils.model.protocol import Surveyed
from .run import Batches

Pins = dict[str, str]


def agree(surveys: Mapping[str, Surveyed], groups: Batches, outside: Collection[Standing]) -> dict[str, Pins]:
    """The pins of each host. The hosts of a group share a model, and so get the same.

    A host keeps what it has, unless another of the run has been moved on from there. It takes what it lacks from the
    fleet, of which `outside` are the hosts that --limit leaves out, or else from the first host that looked it up.
    """
    inside = [survey["standing"] for survey in surveys.values()]
    fleet = [*inside, *outside]
    usual: Pins = {}
    for survey in reversed(list(surveys.values())):
        usual.update(survey["pins"])
    for name in {name for host in fleet for name in host["pins"]}:
        values = Counter(_caught_up(name, host, fleet) for host in fleet if name in host["pins"])
        usual[name] = values.most_common(1)[0][0]
    agreed = {}
    for group in groups:
        pins = dict(usual)
        for member in reversed(group):
            host = surveys[member]["standing"]
            pins.update({name: _caught_up(name, host, inside) for name in host["pins"]})
        agreed.update(dict.fromkeys(group, pins))
    return agreed


def _caught_up(name: str, host: Standing, others: Collection[Standing]) -> str:
    """The value to which other hosts have moved from this host's. It never returns to one that it has left itself."""
    value = host["pins"][name]
    passed = {value, *host["left_pins"].get(name, ())}
    while True:
        ahead = [other["pins"][name] for other in others if value in other["left_pins"].get(name, ())]
        ahead = [each for each in ahead if each not in passed]
        if not ahead:
            return value
        value = ahead[0]
        passed.add(value)


def is_anything_new(surveys: Mapping[str, Surveyed], outside: Collection[Standing]) -> bool:
    """Whether the run pins something that no host which was read has pinned."""
    hosts = [*(survey["standing"] for survey in surveys.values()), *outside]
    known = {name for host in hosts for name in host["pins"]}
    return any(survey["pins"].keys() - known for survey in surveys.values())


def with_texts(host: Standing, supplied: Mapping[str, str]) -> Standing:
    """A host that a version without such pins set up keeps to what that version supplied."""
    return {**host, "pins": {**host["pins"], **pins_of(supplied)}}


def texts(pins: Pins, known: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The text of each pin that stands for something which the collection supplied."""
    found = {}
    for supplied in known:
        found.update({name: supplied[name] for name, pin in pins_of(supplied).items() if pins.get(name) == pin})
    return found


def disagreements(surveys: Mapping[str, Surveyed], agreed: Mapping[str, Pins]) -> list[str]:
    """A warning for each pin on which the hosts that use it stay apart."""
    users: dict[str, dict[str, list[str]]] = {}  # pin -> value -> hosts
    for host, survey in surveys.items():
        for name in survey["pins"]:
            users.setdefault(name, {}).setdefault(agreed[host][name], []).append(host)
    warnings = []
    for name, values in sorted(users.items()):
        if len(values) > 1:
            sides = "; ".join(f"{value[:19]} on {', '.join(hosts)}" for value, hosts in values.items())
            warnings.append(
                f"WARNING: the hosts differ in the pin '{name}': {sides}. Each keeps its own. "
                "To move all of them to the newest, add -e hearth_update_pins=true."
            )
    return warnings
